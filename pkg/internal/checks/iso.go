package checks

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/release"
	"github.com/harvester/upgrade-manager/pkg/internal/release/eligibility"
	"github.com/harvester/upgrade-manager/pkg/internal/release/isofile"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/util/netutil"
)

// ISO says where the plugin reads a plan's ISO. With neither a file nor a URL, it is at the URL of the plan's Version.
// Admission and the manager never read one: they would fetch whatever URL a user names.
type ISO struct {
	File, URL string
	// Unread is the operator's word not to read it.
	Unread bool
}

func (i ISO) named() bool { return i.File != "" || i.URL != "" }

// isoReading has the label, or else why there is none. It has neither if there is no ISO to read.
type isoReading struct {
	from  string
	label *isofile.Label
	// unverified says nothing against the ISO, and fault does.
	unverified, fault error
}

// checks returns the plugin's set, in which the ISO decides on eligibility.
func (i ISO) checks() []check {
	content := &input{what: "the ISO", after: releaseSource, read: func(ctx context.Context, _ *kube.Client, s *snapshot) error {
		s.iso = i.read(ctx, s.source)
		return nil
	}}
	none := func(r Request) bool { return namesNoRelease(r) && !i.named() }
	at := slices.IndexFunc(all, func(c check) bool { return c.name == eligibilityCheck })
	return slices.Replace(slices.Clone(all), at, at+1,
		check{name: "iso", traits: essential, needs: needs(content, nodes, upgradeRecord, plans), run: i.check, skip: none},
		check{name: eligibilityCheck, traits: essential, needs: needs(content, settings, nodes, upgradeRecord, plans), run: checkEligibilityOfISO, skip: none},
	)
}

func (i ISO) read(ctx context.Context, source source) isoReading {
	reading := isoReading{from: i.File + i.URL}
	switch {
	case source.image != nil:
		return isoReading{from: "image " + source.image.Name, unverified: errors.New("it is in a volume of the cluster")}
	case source.version != nil:
		reading.from = source.version.ISOURL
	}
	switch {
	case i.File == "" && netutil.ParseHTTP(reading.from) == nil:
		// The release check says what is wrong.
	case i.Unread:
		reading.unverified = errors.New("--skip-iso-check was given")
	case i.File != "":
		reading.label, reading.fault = isofile.FromFile(i.File)
	default:
		if reading.label, reading.fault = isofile.FromURL(ctx, reading.from); errors.Is(reading.fault, isofile.ErrUnreachable) {
			reading.unverified, reading.fault = reading.fault, nil
		}
	}
	return reading
}

// releaseRef names the Version or the image, if the plan has one.
func (s *snapshot) releaseRef() v1beta1.ObjectReference {
	switch {
	case s.source.image != nil:
		return foreign.Images.Ref(contract.HarvesterNamespace, s.source.image.Name)
	case s.source.version != nil:
		return foreign.Versions.Ref(contract.HarvesterNamespace, s.source.versionName)
	}
	return v1beta1.ObjectReference{}
}

func (i ISO) check(s *snapshot) Findings {
	const remedy = "use the full ISO that Harvester publishes for the release and this architecture"
	object, iso := s.releaseRef(), s.iso
	switch {
	case i.named() && s.Record.HalfUpgraded():
		return Findings{blocker(kube.UpgradePlans.Ref("", s.Record.Plan.Name), "let it finish, or if it has failed: kubectl upgradeplan retry",
			"the upgrade of plan %s is unfinished and keeps its ISO", s.Record.Plan.Name)}
	case s.resuming():
		return nil
	case iso.unverified != nil:
		return Findings{warning(object, "the plan verifies it before it touches a node; to know now, get a copy: kubectl upgradeplan check --iso FILE",
			"the ISO (%s) is not verified: %v", iso.from, iso.unverified)}
	case iso.fault != nil && i.File != "":
		return Findings{blocker(object, remedy, "%s cannot be used: %v", iso.from, iso.fault)}
	case iso.fault != nil:
		return Findings{blocker(object, "correct the URL; "+remedy, "the ISO at %s cannot be used: %v", iso.from, iso.fault).
			overriddenBy("--skip-iso-check, if the cluster gets another answer than this machine")}
	case iso.label == nil:
		return nil
	}
	if err := eligibility.Architecture(iso.label.Architecture, s.nodes); err != nil {
		return Findings{blocker(object, remedy, "the ISO cannot be used: %v", err)}
	}
	if eligibility.Misnamed(s.source.versionName, iso.label.Harvester) {
		return Findings{warning(object, "if you want "+s.source.versionName+", correct the Version's spec.isoURL",
			"the Version is named %s, and its ISO holds %s", s.source.versionName, iso.label.Harvester)}
	}
	return nil
}

// checkEligibilityOfISO gives the verdict that the manager will give after the download.
func checkEligibilityOfISO(s *snapshot) (found Findings) {
	const remedy = "upgrade forward, one minor release at a time, as this lists: kubectl upgradeplan versions"
	switch source := s.serverVersion(); {
	case s.resuming():
		return nil
	case s.iso.label == nil:
		found = checkEligibility(s)
	case options.SameVersion(source, s.iso.label.Harvester) && !s.hasNodeBehind(s.iso.label.Release):
		return Findings{warning(s.releaseRef(), remedy, "the cluster already runs %s, so the plan will upgrade nothing", source)}
	default:
		if err := eligibility.Check(source, *s.iso.label.Metadata(), eligibility.Kubelets(s.nodes)); err != nil {
			found = Findings{blocker(s.releaseRef(), remedy, "%v", err).overriddenBy("set spec.force (--force)")}
		}
	}
	if len(found) == 0 || !options.Force(s.Plan) {
		return found
	}
	refusal, _, _ := strings.Cut(found[0].Message, "; ")
	return Findings{warning(s.releaseRef(), "leave out --force unless you mean it: there is no way back", "force overrides this refusal: %s", refusal)}
}

func (s *snapshot) hasNodeBehind(target *release.Release) bool {
	for _, node := range s.nodes {
		if !foreign.RunsKubelet(node, target.Kubernetes) || node.Status.NodeInfo.OSImage != target.OS {
			return true
		}
	}
	return false
}

// target is the release that the plan installs: the ISO's if that was read, and else the Version's name.
func (s *snapshot) target() string {
	switch {
	case s.iso.label != nil:
		return s.iso.label.Harvester
	case s.Plan.Spec.Image != "":
		return ""
	}
	return strings.TrimSpace(s.Plan.Spec.Version)
}
