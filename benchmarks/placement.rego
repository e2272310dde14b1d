# The peer's policy: admit a Deployment if some node matches its selector and has no taint that it does not tolerate.
package system

pod := input.request.object.spec.template.spec

# A rule with one value, so OPA stops at the first node that fits.
default fits := false

fits if {
	some node in data.nodes
	every key, value in pod.nodeSelector {
		node.labels[key] == value
	}
	every taint in node.taints {
		tolerated(taint)
	}
}

tolerated(taint) if {
	some toleration in pod.tolerations
	toleration.key == taint.key
	toleration.effect in {"", taint.effect}
	value_matches(toleration, taint)
}

value_matches(toleration, _) if toleration.operator == "Exists"

value_matches(toleration, taint) if toleration.value == taint.value

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": {"uid": input.request.uid, "allowed": fits},
}
