{{- /*
Helm adopts a CRD that is being deleted, and reports success. The CRD then goes with its last plan.
*/}}
{{- range $name := list "upgradeplans.management.harvesterhci.io" "versions.management.harvesterhci.io" }}
{{- if dig "metadata" "deletionTimestamp" "" (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $name) }}
{{- $patch := `{"metadata":{"finalizers":null}}` }}
{{- fail (printf "CRD %s is being deleted, and would vanish after this installation. It waits for the objects that 'kubectl get %s' lists. Once no pod of theirs is running, let each go with: kubectl patch %s NAME --type merge -p '%s'. Then install again; 'kubectl upgradeplan retry' resumes a half-finished upgrade" $name $name $name $patch) }}
{{- end }}
{{- end }}
