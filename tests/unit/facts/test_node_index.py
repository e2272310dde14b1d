"""The bit sets, against a dict of nodes that is searched one by one."""

from hypothesis import given, settings
from hypothesis import strategies as st

from webhook._facts.node_index import NodeIndex
from webhook._facts.nodes import Node, Taint, Trait

KEYS, VALUES, RESOURCES = ("zone", "pool"), ("", "a", "b"), ("cpu", "memory")
names = st.sampled_from("pqrstu")
amounts = st.integers(1, 9) | st.integers(1, 2**70)
nodes = st.builds(
    lambda name, labels, taints, allocatable: Node(name, labels | {Trait.NAME: name}, taints, allocatable),
    names,
    st.dictionaries(st.sampled_from(KEYS), st.sampled_from(VALUES)),
    st.sampled_from([(), (Taint("x", "", "NoSchedule"),), (Taint("y", "1", "NoExecute"),)]),
    st.dictionaries(st.sampled_from(RESOURCES), amounts),
)


@settings(max_examples=150)
@given(st.lists(st.tuples(st.lists(nodes, max_size=4), st.lists(names, max_size=3)), max_size=6), amounts)
def test_every_version_of_an_index_answers_as_a_search_would(steps, amount):
    versions = [(NodeIndex(), {})]
    for changed, removed in steps:
        index, model = versions[-1]
        assert_same(index, model, amount)  # Fills the memo, which must not reach the next version.
        kept = {name: node for name, node in model.items() if name not in removed}
        versions.append((index.updated(changed, removed), kept | {node.name: node for node in changed}))
    for index, model in versions:
        assert_same(index, model, amount)


def assert_same(index, model, amount):
    def named(node_set):
        return sorted(node.name for node in index.each(node_set))

    everyone = [model[name] for name in sorted(model)]
    assert [index.node(name) for name in "pqrstu"] == [model.get(name) for name in "pqrstu"]
    assert named(index.all) == sorted(model)
    assert index.keys() == sorted({key for node in everyone for key in node.labels if key in KEYS})
    assert {taints: named(found) for taints, found in index.by_taints.items()} == {
        node.taints: [other.name for other in everyone if other.taints == node.taints] for node in everyone
    }
    for key in KEYS:
        values = sorted({node.labels[key] for node in everyone if key in node.labels})
        assert named(index.with_key(key)) == [node.name for node in everyone if key in node.labels]
        assert index.values_around(key, "a", 9) == values
        assert index.domains(key, index.all, 2) == min(len(values), 2)
        for value in VALUES:
            assert named(index.with_label(key, value)) == [n.name for n in everyone if n.labels.get(key) == value]
    for resource in RESOURCES:
        sizes = {node.name: node.allocatable.get(resource, 0) for node in everyone}
        assert index.advertises(resource) == any(sizes.values())
        assert named(index.largest(resource, index.all)) == [n for n in sizes if sizes[n] == max(sizes.values())]
        for least in {amount, *sizes.values(), *(size + 1 for size in sizes.values())}:
            assert named(index.offering(resource, least)) == [name for name in sizes if sizes[name] >= least]
