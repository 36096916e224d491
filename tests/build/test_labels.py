import pytest

from tierwise import TierwiseError
from tierwise.build.labels import fit_to_classes, labels_text, read_labels

WHOLE, GAPPED = ("stone", "leaf", "sea lion"), ("stone", "1", "sea lion")
LABEL_MAP = """# Things
item { id: 0 name: 'stone' }
item {
  name: "/m/0gd36"
  id: 2
  display_name: "sea lion"
  keypoints { id: 1 label: "nose" }
}
"""


@pytest.fixture
def read(tmp_path):
    def read(text, count=3, name="labels.txt"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return fit_to_classes(read_labels(tmp_path / name), count)

    return read


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("labels.txt", "0  stone\n2  sea lion\n", GAPPED),
        ("labels.txt", "2\tsea lion\n\n0\tstone\n", GAPPED),
        ("labels.txt", "0:stone\n1:leaf\n2:sea lion", WHOLE),
        ("labels.txt", "# classes\n0: stone\n1: leaf\n2: sea lion", WHOLE),
        ("labels.txt", "0 stone\n1 leaf", ("stone", "leaf", "2")),
        ("labels.txt", "1. stone\n2. leaf\n3. sea lion", WHOLE),
        ("labels.txt", "0 0\n1 1\n2 2", ("0", "1", "2")),
        ("labels.txt", "n00000001 stone\nn00000002 leaf\nn02077923 sea lion", WHOLE),
        ("labels.txt", "{0: 'stone',\n 1: 'leaf',\n 2: 'sea lion'}", WHOLE),
        ("labels.csv", 'id,name\n0,stone\n1,leaf\n2,"sea lion"\n', WHOLE),
        ("labels.csv", 'Things\n"Name";"Class ID";note\nstone;0;a\n;;\nsea lion;2.0;', GAPPED),
        ("labels.txt", "0 stone\n1 ???\n2 ???", ("stone", "???", "???")),
        ("map.pbtxt", LABEL_MAP, GAPPED),
        ("data.yaml", "path: ../data\nnc: 3\nnames: [stone, leaf, sea lion]", WHOLE),
        ("data.yaml", "names:\n  0: stone\n  2: sea lion # a comment", GAPPED),
        ("data.YML", "names: [no, 010, null]", ("no", "010", "null")),
        ("labels.json", '["stone", "leaf", "sea lion"]', WHOLE),
        ("labels.json", '{"0": "stone", "2": "sea lion"}', GAPPED),
        ("labels.json", '{"leaf": 1, "sea lion": 2, "stone": 0}', WHOLE),
        ("keras.json", '{"0": ["n00000001", "stone"], "2": ["n02077923", "sea lion"]}', GAPPED),
        ("config.json", '{"id2label": {"1": "leaf"}, "depth": 2}', ("0", "leaf", "2")),
        ("coco.json", '{"categories": [{"id": 2, "name": "sea lion"}, {"id": 0, "name": "stone"}]}', GAPPED),
    ],
)  # fmt: skip
def test_each_form_gives_the_classes_their_names(read, name, text, expected):
    assert read(text, name=name) == expected


@pytest.mark.parametrize(
    "names",
    [
        ("10 euro", "20 euro", "50 euro"),
        ("0 stars", "1 star", "2 stars"),
        ("1 cent", "2 cent", "1 euro", "2 euro"),
        ("1 penny", "5 nickel", "10 dime"),
        ("0 empty", "50 half", "100 full"),
        ("0 to 2", "3 to 9", "10 and over"),
        ("1 finger up", "2 fingers up"),
        ("0 people", "1 person", "2 people"),
        ("0-2", "3-9", "10-19"),
        ("0", "1", "2"),
        ("1:1", "4:3", "16:9"),
        ("0,5 l", "1,0 l", "1,5 l"),
        ("none", "1 door", "2 windows"),
        ("0", "1", "2 or more"),
        ("[UNK]", "a", "#", "[PAD]"),
        ("id card", "index finger", "label maker"),
        ("tench, Tinca tinca", "crane", "crane"),
    ],
)
def test_a_plain_list_stays_one(read, names):
    assert read("\n".join(names), len(names)) == names


@pytest.mark.parametrize(
    ("name", "text", "count", "message"),
    [
        ("a.txt", "1 stone\n2 leaf", 3, 'numbered from 1, so "stone" may be class 0 or class 1'),
        ("a.pbtxt", "item { id: 1 name: 'stone' }", None, "numbered from 1"),
        ("a.txt", "0 stone\n99999999999 leaf", 2, "the limit is 100,000"),
        ("a.json", '{"0": "a", "' + "9" * 5000 + '": "b"}', 2, "the limit is 100,000"),
        ("a.txt", "0 stone\n1 leaf\n1 sky", 3, 'class 1 both "leaf" and "sky"'),
        ("a.txt", "0 stone\n1 leaf\nsky", 3, "Line 3 .* has no class number"),
        ("a.pbtxt", "item { name: 'stone' }", 1, "needs an id"),
        ("a.yaml", "names: [stone, leaf", 2, "not valid YAML"),
        ("a.json", '{"depth": 50, "width": 1}', 2, "holds no labels"),
        ("a.txt", " \n", 2, "is empty"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_unclear_is_refused_by_name(read, name, text, count, message):
    with pytest.raises(TierwiseError, match=message):
        read(text, count, name)


@pytest.mark.parametrize(
    "names", [WHOLE, ("0 a", "1 b"), ("1 a", "2 b"), ("[1,", "2]"), ("a", "a")]
)
def test_written_labels_read_back_the_same(read, names):
    assert read(labels_text(names), len(names)) == names


def test_a_number_past_the_last_class_is_not_dropped(read):
    assert len(read("0: stone\n1: leaf\n7: sky")) == 8
