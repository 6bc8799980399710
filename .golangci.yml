version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - copyloopvar
    - durationcheck
    - errorlint
    - forbidigo
    - misspell
    - nolintlint
    - unconvert
  settings:
    forbidigo:
      forbid:
        - pattern: (^|\.)(Create|Edit|EditSeen|MergePatch|Patch|Post|Put|Delete|Write|Update|Save|Restore|Announce)$
          msg: decisions and descriptions of waits change nothing
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      # Unchecked errors of Close, Flush, os.Remove and printing.
      - std-error-handling
    rules:
      - linters: [forbidigo]
        path-except: pkg/controller/internal/(decide|explain)/

formatters:
  enable:
    - gofmt
    - goimports

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
