package contract

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"

	"github.com/rancher/wrangler/v3/pkg/name"
	"k8s.io/apimachinery/pkg/util/validation"
)

// ChildName names the child that plays one role for a plan.
func ChildName(plan string, role ...string) string {
	parts := append([]string{plan}, role...)
	joined := name.SafeConcatName(parts...)
	if len(validation.IsDNS1123Subdomain(joined)) == 0 {
		return joined
	}
	return dnsLabel(strings.Join(parts, "-"))
}

// RepoName names the repo's Deployment and Service. A Service's name is stricter than a plan's:
// it has no dot and begins with a letter.
func RepoName(plan string) string {
	child := ChildName(plan, ComponentRepo)
	if len(validation.IsDNS1035Label(child)) == 0 {
		return child
	}
	return dnsLabel("up-" + plan + "-" + ComponentRepo)
}

// RepoURL is where pods find the ISO's files.
func RepoURL(repoName string) string {
	return "http://" + repoName + "." + HarvesterNamespace + RepoFilesPath
}

// Paths that the repo serves.
const (
	RepoFilesPath  = "/harvester-iso"
	RepoStatusPath = "/status"
	RepoHealthPath = "/healthz"
)

// RestoreListName names the ConfigMap that lists the stopped VMs: one key for each node, whose
// value is namespace/name entries joined by commas.
func RestoreListName(plan string) string {
	return ChildName(plan, string(RestoreVM))
}

// NodeJobName names a node's Job. Round 0 is the node's upgrade; later rounds answer Rancher
// when it asks for a finished node again.
func NodeJobName(plan string, jobType JobType, node string, round int) string {
	// A name that is cut may lose the whole of the node's, so the digest alone must keep hundreds apart.
	const digestLength = 16
	whole := plan + "-" + strings.Join(nodeJobRole(jobType, node, round), "-")
	if len(whole) <= validation.DNS1123LabelMaxLength {
		return whole
	}
	return withDigest(whole, digestLength)
}

// ShortDigestJobName is the other name that a stored plan's Job may have. Two nodes can share it.
func ShortDigestJobName(plan string, jobType JobType, node string, round int) string {
	return ChildName(plan, nodeJobRole(jobType, node, round)...)
}

func nodeJobRole(jobType JobType, node string, round int) []string {
	if round > 0 {
		// The round goes before the type, so that it cannot be mistaken for the end of a node's name.
		return []string{ComponentNodeUpgrade, "round" + strconv.Itoa(round), string(jobType), node}
	}
	return []string{ComponentNodeUpgrade, string(jobType), node}
}

// LabelValue fits an object's name into a label value. Names that fit are left as they are.
func LabelValue(objectName string) string {
	if len(validation.IsValidLabelValue(objectName)) == 0 {
		return objectName
	}
	return dnsLabel(objectName)
}

// Labels are the labels of a plan's child.
func Labels(plan, component string) map[string]string {
	return map[string]string{PlanLabel: LabelValue(plan), ComponentLabel: component}
}

// dnsLabel turns any text into a DNS label, and keeps different texts apart by a digest.
func dnsLabel(text string) string {
	const digestLength = 8
	return withDigest(text, digestLength)
}

func withDigest(text string, digestLength int) string {
	readable := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
			return r
		}
		return '-'
	}, strings.ToLower(text))
	readable = readable[:min(len(readable), validation.DNS1123LabelMaxLength-digestLength-1)]
	digest := sha256.Sum256([]byte(text))
	return strings.TrimLeft(fmt.Sprintf("%s-%x", strings.TrimRight(readable, "-"), digest[:digestLength/2]), "-")
}
