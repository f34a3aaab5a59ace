"""The filter grammar: what matches, what is refused, and that no input is slow or too deep."""

import fnmatch
import itertools
import json
from types import MappingProxyType

import pytest

from blizzard.wire.filters import Candidate, Filter
from blizzard.wire.filters import candidate as candidate_module

# A term, values that meet it, and values that do not.
TERMS = [
    ("de", ["de", ["fr", "de"], [["de"]]], ["DE", "d", [], None, {"de": "de"}]),
    (5, [5, 5.0, 5.000001], ["5", 5.0001, True]),
    (1, [1], [True]),
    (True, [True], [1, "true", False]),
    (None, [None], ["null", 0, False]),
    ({"prefix": "a*"}, ["a*", "a*b"], ["ab", 5]),
    ({"suffix": ".png"}, [".png", "a.png"], ["a.PNG", None]),
    ({"equals-ignore-case": "Éa"}, ["éA"], ["éAa", 1]),
    ({"wildcard": "a*b*a"}, ["aba", "a-b-b-a"], ["aa", "ab", 7]),
    ({"wildcard": r"a\**"}, ["a*", "a*b"], ["ab"]),
    ({"cidr": "10.0.0.0/24"}, ["10.0.0.255"], ["10.0.1.0", "::1", "x", 167772161]),
    ({"cidr": "2001:db8::/32"}, ["2001:db8::1"], ["10.0.0.1"]),
    ({"numeric": ["=", 3.015e2]}, [301.5], [301, "301.5"]),
    ({"numeric": [">", 0, "<=", 5]}, [0.5, 5, [9, 1]], [0, 5.1, True, 10**400]),
    ({"exists": True}, ["a", 0, False, [1]], [None, "", [], {"inner": 1}]),
    ({"exists": False}, [None, [], {"inner": 1}], ["a", 0]),
    ({"anything-but": "a"}, ["b", 1, ["a", "b"]], ["a", ["a"], []]),
    ({"anything-but": [0, 500]}, [1, "500"], [0, 500.0]),
    ({"anything-but": {"prefix": "a"}}, ["ba"], ["ab"]),
    ({"anything-but": {"suffix": "a"}}, ["ab"], ["ba"]),
    ({"anything-but": {"wildcard": "*a*"}}, ["b"], ["bab"]),
]


def in_body(policy, document):
    return Filter(policy, "body").matches(None, json.dumps(document).encode())


@pytest.mark.parametrize(("term", "meeting", "failing"), TERMS, ids=str)
def test_each_term(term, meeting, failing):
    assert [each for each in meeting + failing if in_body({"k": [term]}, {"k": each})] == meeting
    assert in_body({"k": [term]}, {"other": 1}) == (term == {"exists": False})


@pytest.mark.parametrize(
    ("term", "text", "declared", "expected"),
    [
        ("5", "5", None, True),
        (5, "5", None, True),
        ({"numeric": [">", 4]}, "4.5", None, True),
        ({"anything-but": 5}, "5", None, False),
        ({"anything-but": "5"}, "5", None, False),
        (7, "007", None, False),
        (True, "true", None, True),
        ("b", '["a", "b"]', None, True),
        ("[a", "[a", None, True),
        ({"exists": True}, b"5", None, False),
        (5, "5", "String", False),
        ("5", "5", "String", True),
        ("b", '["a", "b"]', "String", False),
        (5, "+5.0", "Number.float", True),
        ("5", "5", "Number", False),
        (2, '["a", 2]', "String.Array", True),
        ({"exists": True}, "[", "String.Array", False),
    ],
)
def test_a_plain_header_is_also_what_it_spells_and_a_typed_one_is_not(
    term, text, declared, expected
):
    types = {"AWS.DataTypes": json.dumps({"k": declared})} if declared else {}
    assert Filter({"k": [term]}).matches({"k": text, **types}, b"") is expected


def test_keys_are_anded_and_choices_nest():
    policy = {"a": [1], "$or": [{"b": [1]}, {"c": [1], "$or": [{"d": [1]}, {"e": [1]}]}]}
    for bits in itertools.product((0, 1), repeat=5):
        a, b, c, d, e = bits
        expected = bool(a and (b or (c and (d or e))))
        assert in_body(policy, dict(zip("abcde", bits, strict=True))) is expected


@pytest.mark.parametrize("policy", [{"a": {"b": {"c": [1]}}}, {"a.b": {"c": [1]}}])
def test_a_path_goes_through_arrays_and_dots(policy):
    assert in_body(policy, {"a": [{"b": {"c": 2}}, {"b": [{"c": [1]}]}]})
    assert in_body(policy, {"a": {"b.c": 1}})
    assert not in_body(policy, {"a": {"c": 1}, "b": {"c": 1}})


def test_a_message_with_nothing_to_test_matches_only_the_empty_policy():
    absent = {"k": [{"exists": False}]}
    assert not Filter(absent).matches({"AWS.MessageGroupId": "g"}, b"")
    for body in (b"", b"[{}]", b"{}", b"\xff", b'{"a":"\xff"}', b'{"a":' * 100_000):
        assert not Filter(absent, "body").matches({}, body)
        assert Filter({}, "body").matches({}, body)
    assert Filter(absent, "body").matches({}, b'\xef\xbb\xbf{"a": 1e999}\r\n')


def test_wildcards_agree_with_the_standard_library():
    values = ["".join(each) for size in range(6) for each in itertools.product("ab", repeat=size)]
    for pattern in map("".join, itertools.product("ab*", repeat=4)):
        if pattern != "****":
            wanted = Filter({"k": [{"wildcard": pattern}]})
            found = [value for value in values if wanted.matches({"k": value}, b"")]
            assert found == fnmatch.filter(values, pattern), pattern


def test_a_pattern_that_would_backtrack_for_ever_ends():
    assert not Filter({"k": [{"wildcard": "a*a*ab*a"}]}).matches({"k": "a" * 1_000_000}, b"")


def nested(wrap, depth):
    policy = {"k": [1]}
    for _ in range(depth):
        policy = wrap(policy)
    return policy


REFUSED = [
    ([], "is an object"),
    ({"k": "de"}, "at 'k', expected a list"),
    ({"k": []}, "expected a list"),
    ({"k": {}}, "at least one key"),
    ({1: [1]}, "a key is a string"),
    ({"k": [[1]]}, "not a list"),
    ({"k": [b"x"]}, "not a bytes"),
    ({"k": ["\ud800"]}, "surrogate"),
    ({"k": [float("nan")]}, "a number is from"),
    ({"k": [{"numeric": [">", 10**9 + 1]}]}, "a number is from"),
    ({"k": [{"numeric": [">", 5, "<", 5]}]}, "numeric takes"),
    ({"k": [{"numeric": ["<", 1, ">", 0]}]}, "numeric takes"),
    ({"k": [{"numeric": ["=", "1"]}]}, "numeric takes"),
    ({"k": [{"regex": "a"}]}, "'regex' is not an operator"),
    ({"k": [{"prefix": "a", "suffix": "b"}]}, "has one key"),
    ({"k": [{"prefix": 1}]}, "takes a string"),
    ({"k": [{"exists": "no"}]}, "true or false"),
    ({"k": [{"cidr": "10.0.0.1"}]}, "cidr takes"),
    ({"k": [{"anything-but": []}]}, "anything-but takes"),
    ({"k": [{"anything-but": {"exists": True}}]}, "anything-but takes"),
    ({"k": [{"wildcard": "*a*b*c*"}]}, "at most 3 stars"),
    ({"k": [{"wildcard": "a*"}] * 11}, "100 points"),
    ({"$or": [{"k": [1]}]}, "two or more"),
    ({"$or": [1, 2]}, "expected an object"),
    ({key: [1] for key in "abcdef"}, "at most 5 keys"),
    ({"k": list(range(151))}, "too complex"),
    ({"a": {"b": list(range(38))}, "c": [1, 2]}, "too complex"),
    ({"k": ["a" * 256 * 1024]}, "the limit is 262144"),
    ({"." * 40: [1]}, "32 parts"),
    (nested(lambda inner: {"k": inner}, 5000), "nested over 32"),
    (nested(lambda inner: {"$or": [inner, inner]}, 30), "too complex"),
]


@pytest.mark.parametrize(("policy", "reason"), REFUSED, ids=[reason for _, reason in REFUSED])
def test_a_bad_policy_is_refused_with_its_reason(policy, reason):
    with pytest.raises(ValueError, match=reason):
        Filter(policy, "body")


def test_the_limits_themselves_are_allowed():
    assert in_body({"a": {"b": list(range(25))}, "c": [1, 2, 3]}, {"a": {"b": 24}, "c": 3})
    assert in_body({"k": [{"wildcard": "a*"}] * 10}, {"k": "a"})


def test_headers_are_flat_and_there_are_two_scopes():
    with pytest.raises(ValueError, match="only a filter on the body"):
        Filter({"k": {"prefix": ["a"]}})
    with pytest.raises(ValueError, match="scope"):
        Filter({}, "MessageBody")


def test_equal_policies_have_one_text():
    given = MappingProxyType({"b": (1,), "a": ["x"]})
    assert Filter(given).text == '{"a":["x"],"b":[1]}'


def test_filters_share_one_parse(monkeypatch):
    parsed = []
    monkeypatch.setattr(
        candidate_module, "_decode", lambda text: parsed.append(text) or json.loads(text)
    )
    message = Candidate({}, b'{"a": 1, "b": 2}')
    assert [Filter({key: [1]}, "body").accepts(message) for key in "ab"] == [True, False]
    assert len(parsed) == 1
