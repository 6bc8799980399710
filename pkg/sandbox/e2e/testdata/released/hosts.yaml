- path: /etc/rancher/rke2/config.yaml.d/40-disable-charts.yaml
  nodes: [harvester-rack-12-node-1, harvester-rack-12-node-2]
  content: |
    disable:
      - rke2-snapshot-controller
      - rke2-snapshot-controller-crd
      - rke2-snapshot-validation-webhook
- path: /etc/rancher/rke2/config.yaml.d/91-harvester-cdi.yaml
  nodes: [harvester-rack-12-node-1, harvester-rack-12-node-2]
  content: |
    nonroot-devices: true
- path: /etc/rancher/rke2/config.yaml.d/99-max-pods.yaml
  nodes: [harvester-rack-12-node-1, harvester-rack-12-node-2]
  content: |
    kubelet-arg:
      - max-pods=200
- path: /etc/rancher/rke2/config.yaml.d/99-z00-harvester-reserved-resources.yaml
  nodes: [harvester-rack-12-node-1, harvester-rack-12-node-2]
  content: |
    kubelet-arg+:
    - "system-reserved=cpu=408m"
    - "kube-reserved=cpu=612m"
- path: /etc/ssh/sshd_config.d/sftp.conf
  nodes: [harvester-rack-12-node-1]
  content: |
    Subsystem sftp /usr/libexec/ssh/sftp-server
- path: /oem/91_cleanup_kubelet.yaml
  nodes: [harvester-rack-12-node-1, harvester-rack-12-node-2]
  content: |
    name: Forget the kubelet's CPU manager state
    stages:
      initramfs:
        - name: A stale policy in this file stops the kubelet from starting
          commands:
            - rm -f /var/lib/kubelet/cpu_manager_state
- path: /oem/99_disable_lh_multipathd.yaml
  nodes: [harvester-rack-12-node-1]
  content: |
    name: Keep multipathd away from Longhorn's devices
    stages:
      initramfs:
        - directories:
            - path: /etc/multipath/conf.d
              permissions: 0755
              owner: 0
              group: 0
          files:
            - path: /etc/multipath/conf.d/99-longhorn.conf
              permissions: 0644
              owner: 0
              group: 0
              content: |
                blacklist {
                  device {
                    vendor "IET"
                    product "VIRTUAL-DISK"
                  }
                }
            # Unlike the stock unit, this one starts even with multipath=off on the kernel's command line.
            - path: /etc/systemd/system/multipathd.service
              permissions: 0644
              owner: 0
              group: 0
              content: |
                [Unit]
                Description=Device-Mapper Multipath Device Controller
                DefaultDependencies=no
                Wants=systemd-udevd-kernel.socket modprobe@dm_multipath.service
                After=systemd-udevd-kernel.socket modprobe@dm_multipath.service
                After=multipathd.socket systemd-remount-fs.service
                Before=lvm2-activation-early.service local-fs-pre.target blk-availability.service
                Before=shutdown.target initrd-cleanup.service
                Conflicts=shutdown.target initrd-cleanup.service
                ConditionKernelCommandLine=!nompath
                ConditionVirtualization=!container

                [Service]
                Type=notify
                NotifyAccess=main
                ExecStart=/usr/sbin/multipathd -d -s
                ExecReload=/usr/sbin/multipathd reconfigure
                TasksMax=infinity
                LimitRTPRIO=10
                CPUWeight=1000

                [Install]
                WantedBy=sysinit.target
- {path: /oem/grubcustom, nodes: [harvester-rack-12-node-1], content: ''}
- path: /oem/grubenv
  nodes: [harvester-rack-12-node-1]
  content: |-
    # GRUB Environment Block
    third_party_kernel_args=multipath=off ifname=enp1s0:52:54:00:53:b4:01 ifname=enp2s0:52:54:00:53:b4:02
    #################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################################
- path: /run/systemd/system/rancher-system-agent.service.d/10-harvester-upgrade.env
  nodes: [harvester-rack-12-node-3]
  content: |
    INSTALL_RKE2_SKIP_ENABLE=true
- path: /run/systemd/system/rancher-system-agent.service.d/override.conf
  nodes: [harvester-rack-12-node-3]
  content: |
    [Service]
    EnvironmentFile=-/run/systemd/system/rancher-system-agent.service.d/10-harvester-upgrade.env
- path: /tmp/upgrade-elemental-config/config.yaml
  nodes: [harvester-rack-12-node-2]
  content: |
    upgrade:
      system:
        size: 3072
- path: /usr/local/upgrade_tmp/elemental-upgrade-20270102065850.log
  nodes: [harvester-rack-12-node-1]
  content: |
    Upgrade completed
- path: /usr/local/upgrade_tmp/os-upgrade.json
  nodes: [harvester-rack-12-node-2]
  content: |
    {"format":1,"plan":"<plan UID>","os":"Harvester v1.8.1","bootID":"<first boot of harvester-rack-12-node-2>","completed":false,"log":"/usr/local/upgrade_tmp/elemental-upgrade-20270102065855.log","activeImage":<inode of the active image>}
- path: /usr/local/upgrade_tmp/os-upgrade.json
  nodes: [harvester-rack-12-node-1]
  content: |
    {"format":1,"plan":"<plan UID>","os":"Harvester v1.8.1","bootID":"<first boot of harvester-rack-12-node-1>","completed":true,"log":"/usr/local/upgrade_tmp/elemental-upgrade-20270102065850.log","activeImage":9989131}
- path: /usr/local/upgrade_tmp/upgrade-<plan UID>/iso.v1.json
  nodes: [harvester-rack-12-node-1, harvester-rack-12-node-2, harvester-rack-12-node-3]
  content: '{"harvester":"v1.8.1","os":"Harvester v1.8.1","kubernetes":"v1.35.3+rke2r1","archives":{"agent":[{"List":"bundle/rancherd/images/rancherd-bootstrap-images-v1.8.1.txt","Archive":"bundle/rancherd/images/rancherd-bootstrap-images-v1.8.1.tar.zst"}],"common":[{"List":"bundle/harvester/images-lists/harvester-repo-images-v1.8.1.txt","Archive":"bundle/harvester/images/harvester-repo-images-v1.8.1.tar.zst"},{"List":"bundle/harvester/images-lists/rancher-images-v2.14.0.txt","Archive":"bundle/harvester/images/rancher-images-v2.14.0.tar.zst"},{"List":"bundle/harvester/images-lists/harvester-images-v1.8.1.txt","Archive":"bundle/harvester/images/harvester-images-v1.8.1.tar.zst"}],"rke2":[{"List":"bundle/harvester/images-lists/rke2-images.linux-amd64-v1.35.3-rke2r1.txt","Archive":"bundle/harvester/images/rke2-images.linux-amd64-v1.35.3-rke2r1.tar.zst"},{"List":"bundle/harvester/images-lists/rke2-images-multus.linux-amd64-v1.35.3-rke2r1.txt","Archive":"bundle/harvester/images/rke2-images-multus.linux-amd64-v1.35.3-rke2r1.tar.zst"}]}}'
- path: /usr/local/upgrade_tmp/upgrade-<plan UID>/rootfs.v1.json
  nodes: [harvester-rack-12-node-2, harvester-rack-12-node-3]
  content: '{"size":262194,"etag":"\"<ISO ETag>\""}'
- path: /usr/local/upgrade_tmp/upgrade-<plan UID>/staged.txt
  nodes: [harvester-rack-12-node-3]
  content: |
    /var/lib/rancher/rke2/agent/images/rke2-images.linux-amd64-v1.35.3-rke2r1.txt
    /var/lib/rancher/rke2/agent/images/rke2-images.linux-amd64-v1.35.3-rke2r1.tar.zst
    /var/lib/rancher/rke2/agent/images/rke2-images-multus.linux-amd64-v1.35.3-rke2r1.txt
    /var/lib/rancher/rke2/agent/images/rke2-images-multus.linux-amd64-v1.35.3-rke2r1.tar.zst
- path: /var/lib/rancher/rke2/server/manifests/rke2-multus.yaml.skip
  nodes: [harvester-rack-12-node-1, harvester-rack-12-node-2, harvester-rack-12-node-3]
  content: ''
