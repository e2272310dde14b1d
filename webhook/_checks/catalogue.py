"""Every check, in the order of CheckId."""

from webhook._checks.blocking_disruption_budget import blocking_disruption_budget
from webhook._checks.check import Check
from webhook._checks.cross_namespace_secret_provider_class import cross_namespace_secret_provider_class
from webhook._checks.exceeds_quota import exceeds_quota
from webhook._checks.image_blob_missing import image_blob_missing
from webhook._checks.image_not_found import image_not_found
from webhook._checks.image_platform_mismatch import image_platform_mismatch
from webhook._checks.image_runs_as_root import image_runs_as_root
from webhook._checks.image_unauthorized import image_unauthorized
from webhook._checks.impossible_spread import impossible_spread
from webhook._checks.invalid_image_name import invalid_image_name
from webhook._checks.missing_reference import missing_reference
from webhook._checks.no_matching_node import no_matching_node
from webhook._checks.replicaset_storm import replicaset_storm
from webhook._checks.request_too_large import request_too_large
from webhook._checks.rollout_deadlock import rollout_deadlock
from webhook._checks.stale_digest import stale_digest
from webhook._checks.stuck_statefulset import stuck_statefulset
from webhook._checks.unsynced_secret import unsynced_secret
from webhook._checks.untolerated_taint import untolerated_taint
from webhook._checks.volume_zone_conflict import volume_zone_conflict

CHECKS: tuple[Check, ...] = (
    invalid_image_name,
    image_not_found,
    image_blob_missing,
    image_platform_mismatch,
    untolerated_taint,
    no_matching_node,
    request_too_large,
    volume_zone_conflict,
    cross_namespace_secret_provider_class,
    replicaset_storm,
    stuck_statefulset,
    impossible_spread,
    exceeds_quota,
    image_runs_as_root,
    rollout_deadlock,
    blocking_disruption_budget,
    unsynced_secret,
    missing_reference,
    stale_digest,
    image_unauthorized,
)
