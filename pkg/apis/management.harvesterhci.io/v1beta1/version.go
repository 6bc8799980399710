package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="ISOURL",type=string,JSONPath=`.spec.isoURL`

// Version says where to download a Harvester release. An UpgradePlan uses it only when
// harvester-system has no harvesterhci.io Version of the same name.
type Version struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec describes the release's ISO.
	Spec VersionSpec `json:"spec"`

	// status is accepted for compatibility. The upgrade manager does not write it.
	// +optional
	Status VersionStatus `json:"status,omitempty"`
}

// VersionSpec describes a release's ISO.
type VersionSpec struct {
	// isoURL is where the ISO is downloaded from.
	ISOURL string `json:"isoURL"`

	// isoChecksum is the SHA-512 of the ISO, in hexadecimal. It is verified before any node is touched.
	// +optional
	ISOChecksum string `json:"isoChecksum,omitempty"`

	// releaseDate is when the release was published. It is for people only.
	// +optional
	ReleaseDate string `json:"releaseDate,omitempty"`

	// tags describe the release. They are for people only.
	// +optional
	Tags []string `json:"tags,omitempty"`
}

// VersionStatus is the observed state of a Version.
type VersionStatus struct {
	// conditions are observations about the Version.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
