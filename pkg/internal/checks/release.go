package checks

import (
	"cmp"
	"context"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/release"
	"github.com/harvester/upgrade-manager/pkg/internal/release/eligibility"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/util/netutil"
)

// source is where the plan's ISO comes from. What does not exist is nil.
type source struct {
	versionName string
	version     *v1beta1.VersionSnapshot
	image       *foreign.Image
}

var releaseSource = &input{what: "the plan's Version or image", read: func(ctx context.Context, client *kube.Client, s *snapshot) (err error) {
	if s.Plan.Spec.Image == "" {
		s.source.versionName, s.source.version, err = options.FindVersion(ctx, client, s.Plan.Spec.Version)
	} else if name, invalid := options.ImageName(s.Plan); invalid == nil {
		s.source.image, err = foreign.Images.In(client, contract.HarvesterNamespace).Find(ctx, name)
	}
	return err
}}

func namesNoRelease(r Request) bool { return r.Plan.Spec.Version == "" && r.Plan.Spec.Image == "" }

func checkRelease(s *snapshot) Findings {
	switch {
	case s.resuming():
		return nil
	case s.Plan.Spec.Image != "":
		return checkImage(s.Plan, s.source.image)
	case s.source.version == nil:
		missing := blocker(foreign.Versions.Ref(contract.HarvesterNamespace, s.Plan.Spec.Version),
			"create the Version, or use a name that kubectl get versions.harvesterhci.io -n harvester-system shows",
			"Not found: %q names no Version", s.Plan.Spec.Version).at("spec.version")
		// The Version may be in the same manifest: a dry run has not stored it, and some tools send it last.
		if s.Stage == Admission && (s.DryRun || options.AppliedInAnyOrder(s.Plan)) {
			missing.Severity = Warning
		}
		return Findings{missing}
	}
	var found Findings
	object := foreign.Versions.Ref(contract.HarvesterNamespace, s.source.versionName)
	if netutil.ParseHTTP(s.source.version.ISOURL) == nil {
		found = append(found, blocker(object, "set the Version's spec.isoURL to the ISO's address", "isoURL is not an http or https URL"))
	}
	const remedy = "set the Version's spec.isoChecksum to what sha512sum prints for the ISO"
	if sum, err := options.Checksum(s.source.version.ISOChecksum); err != nil {
		found = append(found, blocker(object, remedy, "%v", err))
	} else if sum == "" && s.Stage == Admission {
		found = append(found, warning(object, remedy, "the Version has no checksum, so the ISO will not be verified"))
	}
	return found
}

func checkImage(plan *v1beta1.UpgradePlan, image *foreign.Image) (found Findings) {
	name, err := options.ImageName(plan)
	if err != nil {
		return Findings{blocker(foreign.Images.Ref("", plan.Spec.Image), "import the ISO into harvester-system and give its name", "%v", err).at("spec.image")}
	}
	object := foreign.Images.Ref(contract.HarvesterNamespace, name)
	if image == nil || image.DeletionTimestamp != nil {
		return Findings{blocker(object, "import the ISO, or use a name that kubectl get virtualmachineimages -n harvester-system shows",
			"Not found: %q names no VirtualMachineImage", name).at("spec.image")}
	}
	if image.Annotations[foreign.UpgradeImageAnnotation] != "True" || image.Spec.Backend != "cdi" {
		found = append(found, blocker(object,
			"import the ISO again with backend cdi and the annotation "+foreign.UpgradeImageAnnotation+`: "True"`,
			"the image was not imported as an upgrade image, so its volume cannot be served to the nodes"))
	}
	if _, err := options.Checksum(image.Spec.Checksum); err != nil {
		found = append(found, blocker(object, "import the ISO again with spec.checksum set to what sha512sum prints for it", "%v", err))
	}
	if image.Status != nil {
		gaveUp, imported := image.Status.Conditions.Get("RetryLimitExceeded"), image.Status.Conditions.Get("Imported")
		if gaveUp.True() || imported.False() && imported.Reason == "UploadFailed" {
			found = append(found, blocker(object, "delete the image and import the ISO again",
				"the image's import has failed: %s", cmp.Or(gaveUp.Message, imported.Message, "it gives no reason")))
		}
	}
	return found
}

func (s *snapshot) serverVersion() string {
	if setting := s.setting(foreign.ServerVersionSetting); setting != nil {
		return strings.TrimSpace(setting.Value)
	}
	return ""
}

func eligibilityUnknowable(r Request) bool {
	return r.Plan.Spec.Version == "" || r.Plan.Spec.Image != "" || options.Force(r.Plan)
}

func checkEligibility(s *snapshot) Findings {
	name := s.target()
	err := eligibility.Suspect(s.serverVersion(), name)
	if err == nil || s.resuming() {
		return nil
	}
	return Findings{warning(foreign.Versions.Ref(contract.HarvesterNamespace, name), "upgrade forward, one minor release at a time",
		"%v; if the ISO says the same, the plan will fail after the download", err).overriddenBy("set spec.force (--force)")}
}

func checkSourceVersion(s *snapshot) Findings {
	if !release.TooOld(s.serverVersion()) {
		return nil
	}
	return Findings{blocker(foreign.Settings.Ref("", foreign.ServerVersionSetting),
		"reach "+release.OldestSource+" or later with Harvester's built-in upgrade",
		"the cluster runs %s, and the upgrade manager needs at least %s", s.serverVersion(), release.OldestSource)}
}
