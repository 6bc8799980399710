package controlplane

func init() {
	for i, group := range foreignGroups {
		if group.name == "longhorn.io" {
			foreignGroups[i].kinds = append(group.kinds, foreignKind{name: "EngineImage", shortName: "lhei"})
		}
	}
}
