package harvester

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

type schedule struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Suspend bool `json:"suspend,omitempty"`
	} `json:"spec"`
	Status struct {
		Suspended bool `json:"suspended,omitempty"`
	} `json:"status,omitzero"`
}

// registerSchedules has each backup schedule report whether it is suspended. It makes no backups.
func registerSchedules(cluster *standin.Cluster) {
	var schedules *standin.Store[schedule]
	schedules = standin.Watch[schedule](cluster.NewLoop("backup schedule", func(ctx context.Context) error {
		return standin.Each(schedules.List(), func(s *schedule) error {
			_, err := schedules.Update(ctx, s, func(s *schedule) { s.Status.Suspended = s.Spec.Suspend })
			return err
		})
	}), standin.Kind{APIVersion: groupVersion, Name: "ScheduleVMBackup"})
}

// A target whose host is in the domain "invalid" stands for one that does not answer.
const scheduleGuard = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: schedules.validator.harvesterhci.io}
spec:
  paramKind: {apiVersion: harvesterhci.io/v1beta1, kind: Setting}
  matchConstraints:
    resourceRules:
      - {apiGroups: [harvesterhci.io], apiVersions: [v1beta1], resources: [schedulevmbackups], operations: [UPDATE]}
  matchConditions:
    - name: resumes-backups
      expression: oldObject.spec.?suspend.orValue(false) && !object.spec.?suspend.orValue(false) && object.spec.vmbackup.?type.orValue('') != 'snapshot'
  validations:
    - {expression: "params.?value.orValue('') != ''", message: setting backup-target is empty}
    - {expression: "!params.?value.orValue('').contains('.invalid')", message: the backup target cannot be reached}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: schedules.validator.harvesterhci.io}
spec:
  policyName: schedules.validator.harvesterhci.io
  paramRef: {name: backup-target, parameterNotFoundAction: Deny}
  validationActions: [Deny]
`

// GuardSchedules refuses, as Harvester's webhook does, to resume backups that have no usable target.
func GuardSchedules(ctx context.Context, config *rest.Config) error {
	return controlplane.Apply(ctx, config, []byte(scheduleGuard))
}
