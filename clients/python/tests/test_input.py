import datetime
import enum
import ssl

import pytest
from rig import holders, in_a_loop, rest

import lockd


@pytest.mark.parametrize(
    ("typed", "understood"),
    [
        ("Node1", ["http://node1:7400"]),
        (" a:1, b:2\r\n,a:1 ", ["http://a:1", "http://b:2"]),
        (["HTTPS://a/lockd/", "[::1]:9", ":8"], ["https://a:443/lockd", "http://[::1]:9", "http://127.0.0.1:8"]),
    ],
)
def test_addresses_as_people_type_them(typed, understood):
    assert lockd.Client(typed).addrs == understood


def test_the_defaults(monkeypatch):
    monkeypatch.setenv("LOCKD_ADDR", " ")
    assert lockd.Client().addrs == ["http://127.0.0.1:7400"]
    assert lockd.Client("a", tls=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)).addrs == ["https://a:7400"]
    monkeypatch.setenv("LOCKD_ADDR", "redis://a")
    with pytest.raises(lockd.Invalid, match="LOCKD_ADDR"):
        lockd.Client()


@pytest.mark.parametrize("typed", ["a:0", "a:70000", "a:port", "ftp://a", "http://", "a?b", "me:secret@a", "[::1"])
def test_a_bad_address_is_refused_with_no_password_shown(typed):
    with pytest.raises(lockd.Invalid, match="addr") as refused:
        lockd.Client(typed)
    assert "secret" not in str(refused.value)


@pytest.mark.parametrize(
    ("name", "value"), [("addrs", 7400), ("addrs", b"a"), ("addrs", ("a", 7400)), ("token", b"secret")]
)
def test_a_setting_of_the_wrong_type_is_named(name, value):
    with pytest.raises(lockd.Invalid, match=f"{name[:4]}.*: give a str, not"):
        lockd.Client(**{name: value})


def test_a_token_cannot_add_a_header():
    with pytest.raises(lockd.Invalid, match="token"):
        lockd.Client(token="a\r\nHost: b")


@pytest.mark.parametrize(
    ("keys", "keywords", "named"),
    [
        ([], {}, "at least one key"),
        ([""], {}, "empty"),
        ([7], {}, "not int"),
        ([b"k"], {}, "not bytes"),
        ([None], {}, "not NoneType"),
        (["é" * 513], {}, "1026 bytes"),
        (["\ud800"], {}, "UTF-8"),
        ([map(str, range(10_001))], {}, "10001 keys"),
        ([[str(i).ljust(1024) for i in range(2100)]], {}, "bytes, more than"),
        (["k", lockd.permits("k", 2)], {}, "both a pool and a lock"),
        (["k"], {"count": 2}, "limit"),
        (["k"], {"limit": 2**40}, "limit"),
        (["k"], {"limit": 2, "count": 3}, "count"),
        (["k"], {"wait": "5s"}, "wait"),
        (["k"], {"wait": True}, "wait"),
        (["k"], {"ttl": 0.5}, "ttl"),
        (["k"], {"ttl": float("nan")}, "ttl"),
        (["k"], {"at_least": 5, "at_most": 2}, "at_most"),
        (["k"], {"priority": 2**63}, "priority"),
        (["k"], {"name": "n" * 257}, "name"),
        (["k"], {"labels": {"pod": 7}}, "labels\\['pod'\\]"),
        (["k"], {"parent": "7"}, "parent"),
    ],
)
def test_a_bad_request_names_the_cause_and_harms_no_other(c, a, keys, keywords, named):
    with c.lock(a) as other:
        with pytest.raises(lockd.Error, match=named), c.lock(*keys, **keywords):
            pass
        other.lock(a)


def test_a_mistyped_option_is_refused(c):
    with pytest.raises(TypeError, match="'timeout' is not an option"):
        c.lock("k", timeout=5)


@in_a_loop
async def test_the_wrong_kind_of_with_says_what_to_write(c, a):
    for block in (c, c.session(), c.lock(a)):
        with pytest.raises(TypeError, match="write `async with`"), block:
            pass
    with pytest.raises(TypeError, match="would block the event loop"):
        async with lockd.Client().lock(a):
            pass


def test_values_as_programs_have_them(c, a):
    Key = enum.Enum("Key", {"NIGHTLY": a}, type=str)
    ttl, wait = datetime.timedelta(seconds=5), float("inf")
    with c.lock({Key.NIGHTLY}, ttl=ttl, wait=wait, parent=None, name="ночь\n"):
        session = rest("sessions/" + holders(a)[0]["session"])
    assert (session["ttl"], session["name"]) == ("5s", "ночь\n")
