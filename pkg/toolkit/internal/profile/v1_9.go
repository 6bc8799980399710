package profile

import "slices"

func init() {
	const fromV18 = ">= 1.8.0-0, < 1.9.0-0"
	register(Profile{
		major: 1, minor: 9,
		RancherFeatures:   slices.Concat(featuresV17, []string{"crt-token-ttl-rotation=false"}),
		RancherImageBlock: true,
		Addons:            addonsV17,
		migrations: map[Migration]gate{
			AllowInternalTLSServices: {from: fromV18},
			MarkAdministrated:        {from: fromV18},
			ConfigureTraefik:         {from: fromV18},
			SwitchToTraefik:          {},
			MoveSFTPServer:           {},
			PinNICNames:              {},
		},
	})
}
