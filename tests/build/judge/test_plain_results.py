import pytest

from tierwise.build.judge.plain_results import has_content, plain_agreement

CAT, DOG = ({"label": name, "box": [10, 10, 90, 90], "score": 0.9} for name in ("cat", "dog"))


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ({"regions": 596, "unit": "lines"}, {"regions": 7, "unit": "lines"}, 0.01),
        ({"class_id": 281}, {"class_id": 285}, 0),
        ({"width": 281}, {"width": 285}, 0.99),
        ([CAT, DOG], [DOG, CAT], 1),
        ([CAT], [DOG, CAT], 0.67),
        ([CAT | {"box": [11, 10, 91, 90]}], [CAT], 0.99),
        ([[0, 0, 9, 9], [50, 50, 70, 70]], [[50, 50, 70, 70], [0, 0, 9, 9]], 1),
        ({"depth": [[1.0] * 20] * 20}, {"depth": [[1.1] * 20] * 20}, 0.91),
        ({"tilt": 0.0001}, {"tilt": -0.0001}, 1),
        ({"text": "A1"}, {"text": "Al"}, 0),
        ({"open": True}, {"open": False}, 0),
        (None, CAT, 0),
        ([], [CAT], 0),
    ],
)
def test_json_is_compared_by_what_it_says(ours, theirs, expected):
    assert plain_agreement([ours], [theirs]) == pytest.approx(expected, abs=0.01)


def test_empty_pictures_do_not_dilute_a_disagreement():
    assert plain_agreement([[]] * 9 + [[CAT]], [[]] * 9 + [[DOG]]) == 0


def test_constant_fields_are_no_findings():
    nothing = [None, [], {"boxes": [], "size": [4, 3]}, {"count": 0, "unit": "cars"}, {"text": ""}]
    something = [[CAT], {"faces": [CAT], "hands": []}, {"count": 2}, {"text": "A1"}]
    assert not any(map(has_content, nothing))
    assert all(map(has_content, something))
