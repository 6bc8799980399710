package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/release"
	"github.com/harvester/upgrade-manager/pkg/internal/release/eligibility"
	"github.com/harvester/upgrade-manager/pkg/internal/release/isofile"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/util/netutil"
)

// catalogue is the cluster's Versions, from the oldest release.
type catalogue struct {
	Running string `json:"running"`
	// Unfinished is the release of an upgrade that must end first. The states are those from before it.
	Unfinished string           `json:"unfinished,omitempty"`
	Versions   []*listedVersion `json:"versions"`
}

type versionState string

const (
	versionRunning   versionState = "Running"
	versionAvailable versionState = "Available"
	versionLater     versionState = "Later"
	versionRefused   versionState = "Refused"
	versionUnusable  versionState = "Unusable"
	versionUnknown   versionState = "Unknown"
)

type listedVersion struct {
	Name string `json:"name"`
	// Release is the ISO's if Verified is set, and else what the name suggests.
	Release  string       `json:"release,omitempty"`
	Verified bool         `json:"verified"`
	State    versionState `json:"state"`
	// Via are the Versions to take first, one upgrade each.
	Via   []string `json:"via,omitempty"`
	Notes []string `json:"notes,omitempty"`

	offer eligibility.Offer
	label *isofile.Label
}

// storedVersion is a Version of either kind.
type storedVersion struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ISOURL               string `json:"isoURL"`
		MinUpgradableVersion string `json:"minUpgradableVersion"`
	} `json:"spec"`
}

func versionsCommand(cluster connection) *cobra.Command {
	var (
		output format
		unread bool
	)
	command := &cobra.Command{
		Use:   "versions",
		Short: "List the cluster's Versions, and the way to each",
		Long: `List the cluster's Versions: which can be taken now, and the upgrades that lead
to the others. It reads the release from each ISO, without downloading it.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: cluster.run(func(ctx context.Context, s session, _ []string) error {
			list, err := readCatalogue(ctx, s.client, unread)
			if err != nil {
				return err
			}
			return output.print(s.OutOrStdout(), list, list.text())
		}),
	}
	command.Flags().BoolVar(&unread, "skip-iso-check", false, "go by the Versions' names, and read no ISO")
	output.addFlag(command)
	return command
}

func readCatalogue(ctx context.Context, client *kube.Client, unread bool) (*catalogue, error) {
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	var (
		list       catalogue
		nodes      []*corev1.Node
		unfinished *record.Record
		reads      errgroup.Group
	)
	reads.Go(func() (err error) { list.Versions, err = readVersions(ctx, client, unread); return err })
	reads.Go(func() (err error) { unfinished, err = record.NewStore(client).Load(ctx); return err })
	reads.Go(func() (err error) { nodes, err = kube.Nodes.In(client, "").List(ctx, metav1.ListOptions{}); return err })
	reads.Go(func() error {
		setting, err := foreign.Settings.In(client, "").Get(ctx, foreign.ServerVersionSetting)
		if err == nil {
			list.Running = strings.TrimSpace(setting.Value)
		}
		return err
	})
	if err := reads.Wait(); err != nil {
		return nil, fmt.Errorf("cannot read the cluster's versions: %w", err)
	}
	if unfinished.HalfUpgraded() {
		list.Running, list.Unfinished = unfinished.Source, cmp.Or(unfinished.Release, &v1beta1.ReleaseMetadata{Harvester: unfinished.VersionName}).Harvester
	}
	list.judge(nodes)
	return &list, nil
}

// readVersions lets Harvester's kind hide ours of the same name, as a plan does.
func readVersions(ctx context.Context, client *kube.Client, unread bool) ([]*listedVersion, error) {
	stored, err := kube.Kind[storedVersion](foreign.Versions).In(client, contract.HarvesterNamespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	ours, err := kube.Kind[storedVersion](kube.ClusterVersions).In(client, "").List(ctx, metav1.ListOptions{})
	if err = kube.ClusterVersions.IgnoreNotInstalled(ctx, client, err); err != nil {
		return nil, err
	}
	for _, version := range ours {
		if !slices.ContainsFunc(stored, func(other *storedVersion) bool { return other.Name == version.Name }) {
			stored = append(stored, version)
		}
	}
	listed := make([]*listedVersion, len(stored))
	var reads errgroup.Group
	reads.SetLimit(32)
	for i, version := range stored {
		reads.Go(func() error { listed[i] = version.identify(ctx, unread); return nil })
	}
	return listed, reads.Wait()
}

// identify sets a state only for a Version whose release it cannot tell.
func (v *storedVersion) identify(ctx context.Context, unread bool) *listedVersion {
	listed, address := &listedVersion{Name: v.Name, offer: eligibility.Offer{Name: v.Name}}, strings.TrimSpace(v.Spec.ISOURL)
	label, err := (*isofile.Label)(nil), isofile.ErrUnreachable
	if netutil.ParseHTTP(address) == nil {
		err = errors.New("isoURL is not an http or https URL")
	} else if !unread {
		label, err = isofile.FromURL(ctx, address)
	}
	switch _, named := release.ParseVersion(v.Name); {
	case err == nil:
		listed.Verified, listed.label, listed.offer.Release = true, label, *label.Metadata()
	case !errors.Is(err, isofile.ErrUnreachable):
		listed.State, listed.Notes = versionUnusable, []string{"the ISO cannot be used: " + err.Error()}
		return listed
	case named:
		listed.offer.Release = v1beta1.ReleaseMetadata{Harvester: v.Name, MinUpgradableVersion: v.Spec.MinUpgradableVersion}
	default:
		listed.State = versionUnknown
	}
	if err != nil && !unread {
		listed.Notes = []string{"the ISO is not verified: " + err.Error()}
	}
	listed.Release = listed.offer.Release.Harvester
	return listed
}

func (c *catalogue) judge(nodes []*corev1.Node) {
	kubelets := eligibility.Kubelets(nodes)
	slices.SortFunc(c.Versions, func(a, b *listedVersion) int { return eligibility.Compare(a.offer, b.offer) })
	var (
		open   []*listedVersion
		offers []eligibility.Offer
	)
	for _, version := range c.Versions {
		switch misfit := eligibility.Architecture(cmp.Or(version.label, &isofile.Label{}).Architecture, nodes); {
		case version.State != "":
		case misfit != nil:
			version.State, version.Notes = versionUnusable, append(version.Notes, "the ISO cannot be used: "+misfit.Error())
		case options.SameVersion(version.Release, c.Running):
			version.State = versionRunning
		default:
			open, offers = append(open, version), append(offers, version.offer)
		}
	}
	for i, path := range eligibility.Paths(c.Running, kubelets, offers) {
		switch version := open[i]; len(path) {
		case 0:
			version.State, version.Notes = versionRefused, append(version.Notes, version.offer.Refusal(c.Running, kubelets).Error())
			if line := eligibility.MissingLine(c.Running, version.Release, offers); line != "" {
				version.Notes = append(version.Notes, "create a Version of "+line+" to take first")
			}
		case 1:
			version.State = versionAvailable
		default:
			version.State, version.Via = versionLater, path[:len(path)-1]
		}
	}
}

func (c *catalogue) text() string {
	text := "The cluster runs " + c.Running + ".\n"
	if c.Unfinished != "" {
		text = wrap("", "The upgrade from "+c.Running+" to "+c.Unfinished+" is unfinished. No other can start before it has ended.")
	}
	if len(c.Versions) == 0 {
		return text + "It has no Versions. Name an ISO with --iso-url or --iso instead.\n"
	}
	rows, notes, newest := [][]string{{"NAME", "RELEASE", "ISO", "STATE"}}, "", ""
	for _, version := range c.Versions {
		iso, state := "not verified", string(version.State)
		if version.Verified {
			iso = "verified"
		}
		if version.State == versionLater {
			state = "After " + strings.Join(version.Via, ", then ")
		}
		if _, released := release.ParseVersion(version.Release); released && version.State == versionAvailable && c.Unfinished == "" {
			newest = version.Name
		}
		rows = append(rows, []string{version.Name, cmp.Or(version.Release, "-"), iso, state})
		if version.Notes != nil {
			notes += wrap(version.Name+": ", options.Scrub(strings.Join(version.Notes, "; ")))
		}
	}
	text += "\n" + table(rows) + prefixed("\n", notes)
	if newest != "" {
		text += "\nTo see what the newest available one would do:\n  kubectl upgradeplan preview --version " + newest + "\n"
	}
	return text
}
