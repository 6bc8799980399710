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
