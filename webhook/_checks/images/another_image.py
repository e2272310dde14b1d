"""When the image that the registry shows need not be the one that the nodes run."""

from webhook._checks.framework.case import Case, Pull
from webhook._facts.pulls import is_preloaded, may_mean_another_host
from webhook._model.image_facts import Image


def may_run_another_image(case: Case, pull: Pull) -> str:
    """The reason, as a sentence to append to a finding, which is then unproven. Empty if there is none."""
    is_fixed_by_digest = pull.name.digest and isinstance(pull.answer, Image)
    if not is_fixed_by_digest and may_mean_another_host(pull.use, case.facts):
        return " CRI-O nodes may take this short name to another registry."
    if isinstance(pull.answer, Image) and is_preloaded(pull.use, pull.name, pull.answer.digest, case.facts):
        return " Some nodes hold another build under that tag, which they would run instead."
    return ""
