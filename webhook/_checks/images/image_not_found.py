from webhook._checks.framework.case import Case
from webhook._checks.framework.definition import Found, check
from webhook._facts.pulls import read_keychain
from webhook._model.findings import CheckId, Finding, Unchecked
from webhook._model.image_names import ImageName
from webhook._model.knowledge import Cause, Unknown


@check(
    CheckId.IMAGE_NOT_FOUND,
    summary="The registry says that the image does not exist.",
    denies_when="No mirror has it, no node lists it, and no pull secret is still to be created.",
    false_alarms="A mirror that the nodes use and the policy does not list; a registry that answers 404 to anyone but "
    "the nodes; an image that was loaded onto a node by hand and is not among the 50 largest, which are all that a "
    "node lists. Add the mirror, `skip` the host, or use `imagePullPolicy: Never`.",
)
def image_not_found(case: Case) -> Found:
    """The Pod ends in `ImagePullBackOff`. Only a fresh 404 counts. When a registry is down, slow, rate-limited or
    refuses us, the workload is admitted, with a warning that its image went unchecked.
    """
    for pull in case.pulls:
        name, answer = pull.name, pull.answer
        if isinstance(answer, Unknown):
            if answer.cause is not Cause.UNAUTHORIZED:
                yield Unchecked(CheckId.IMAGE_NOT_FOUND, pull.written, answer)
        elif answer is None:
            doubt = _doubt(case, name)
            yield Finding(
                CheckId.IMAGE_NOT_FOUND,
                pull.use.path,
                f"{name.host} has no {'digest' if name.digest else 'tag'} {name.target} in {name.path}.{doubt}",
                f"Push {pull.written}, or correct the name.",
                proven=not doubt,
                subject=pull.written,
            )
        elif pull.pruned_pin:
            yield Finding(
                CheckId.IMAGE_NOT_FOUND,
                pull.use.path,
                f"The registry has pruned the digest that {pull.written} is pinned to. "
                "New Pods fall back to the tag, as long as willrun is running.",
                "Restart the workload to pin the tag's current digest.",
                subject=pull.use.text,
                advisory=True,
            )


def _doubt(case: Case, name: ImageName) -> str:
    if case.facts.some_node_may_have(name):
        return " It can start only on a node that still has it."
    # Some registries answer 404 for what the caller may not see.
    absent = read_keychain(case.template, case.facts).absent
    return f" It may be private, and {absent[0]} does not exist yet." if absent else ""
