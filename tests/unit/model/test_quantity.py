import pytest
from hypothesis import given
from hypothesis import strategies as st

from webhook._model.quantity import InvalidQuantityError, format_quantity, parse_quantity, share_of


@pytest.mark.parametrize(
    ("quantity", "thousandths"),
    [
        ("250m", 250),
        ("3.92", 3920),
        (".5", 500),
        ("+5.", 5000),
        (0.1, 100),
        (2, 2000),
        (1e-05, 1),
        ("1n", 1),
        ("1500u", 2),
        ("1e3", 10**6),
        ("1E3", 10**6),
        ("1E", 10**21),
        ("1k", 10**6),
        ("1.5Gi", 3 * 2**29 * 1000),
        ("9007199254740993", 9007199254740993000),
    ],
)
def test_a_quantity_is_exact_and_rounds_up_to_a_thousandth(quantity, thousandths):
    assert parse_quantity(quantity) == thousandths


@pytest.mark.parametrize("text", ["", "Gi", "1K", "1gi", "1GB", "1 Gi", "1e", "1e3Mi", "1,5", "nan", "1e999", "\u0663"])
def test_anything_else_is_refused_by_name(text):
    with pytest.raises(InvalidQuantityError) as error:
        parse_quantity(text)
    assert str(error.value) == f"{text!r} is not a quantity such as 500m, 2 or 1Gi"


@pytest.mark.parametrize(
    ("resource", "quantity", "printed"),
    [
        ("cpu", "3920m", "3.92"),
        ("cpu", "0.25", "250m"),
        ("cpu", "1k", "1000"),
        ("memory", "16384Mi", "16Gi"),
        ("memory", "8e9", "8G"),
        ("memory", "1025", "1025"),
        ("hugepages-2Mi", "0", "0"),
    ],
)
def test_a_quantity_is_printed_as_people_write_it(resource, quantity, printed):
    assert format_quantity(resource, parse_quantity(quantity)) == printed


@given(st.sampled_from(["cpu", "memory"]), st.integers(0, 2**63), st.sampled_from([1, 1000, 1000 * 2**20]))
def test_printing_loses_nothing(resource, number, unit):
    assert parse_quantity(format_quantity(resource, number * unit)) == number * unit


@pytest.mark.parametrize(
    ("share", "up", "down"), [(2, 2, 2), ("25%", 1, 0), ("100%", 3, 3), ("0%", 0, 0), ("2", None, None)]
)
def test_a_share_of_three_rounds_as_asked(share, up, down):
    assert (share_of(share, 3), share_of(share, 3, round_up=False)) == (up, down)
