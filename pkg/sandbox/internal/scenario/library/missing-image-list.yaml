description: |
  The ISO has no list of the old release's images.
  No remedy is needed: the upgrade succeeds, and Warning ImageCleanupSkipped says that they stay.
iso: {sourceList: missing}
incidents:
- name: missing-image-list
  shows: {event: ImageCleanupSkipped}
