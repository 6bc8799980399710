package profile

func init() {
	const fromV17 = ">= 1.7.0-0, < 1.8.0-0"
	register(Profile{
		major: 1, minor: 8,
		RancherFeatures:   featuresV17,
		RancherImageBlock: true,
		Addons:            addonsV17,
		migrations: map[Migration]gate{
			KeepOvercommit:     {from: fromV17},
			RemoveCAPIWebhooks: {from: fromV17},
			MoveSFTPServer:     {},
			PinNICNames:        {},
		},
	})
}
