"""What stands before the request in a common or combined line: any prefixes, the site, the client and the time."""

import polars as pl

from waterspout.traffic.columns import holding, nulls, patched, per_distinct

_IPV4 = r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}"
IP = rf"(?:{_IPV4}|\[?(?:[0-9A-Fa-f:]*::[0-9A-Fa-f:.]*|(?:[0-9A-Fa-f]+:){{7}}[0-9A-Fa-f]+)\]?)"
ADDRESSES = rf"(?:unknown, ?)*{IP}(?::[0-9]+)?(?:, ?[^ ,\"]+)*"

# Nearly every head is an address, no user, and a time of one length.
_NO_USER, _TIME_CHARACTERS = " - - [", len("10/May/2024:12:00:01 +0000")

_STAMP = (
    r"(?:[A-Z][a-z]{2} +[0-9]+ [0-9:.]{8,}"
    r"|(?:[A-Z][a-z]{2} )?[0-9-]{10}(?:T| [0-9:]{8})[^ ]*(?: [A-Z]{3,5}| [-+][0-9]{2,4})?"
    r"|[0-9]{10}\.[0-9]+|\[ *[0-9]+\.[0-9]+\])"
)
_COLOUR = r"\x1b\[[0-9;]*[A-Za-z]"
_COLLECTORS = (
    r"<[0-9]+>1 (?:[^ ]+ ){5}(?:-|(?:\[[^\]]*\])+) +",  # syslog, RFC 5424
    rf"(?:<[0-9]+>)?{_STAMP} (?:[^ ]+ )?[^ ]*(?:[^ :]|[^ :0-9a-f]:): +",  # older syslog, and journalctl
    rf"{_STAMP}[ \t]+(?:std(?:out|err) [FP] )?",  # docker logs -t, and Kubernetes' CRI files
    rf"[^ ]+ +\|(?:{_COLOUR})? +",  # docker compose logs
    r"\[pod/[^ ]+\] ",  # kubectl logs --prefix
    _COLOUR,
)
# A file's name and a line number. Addresses have colons too, so these go only if the rest makes no sense with them.
_GREP = r"(?:[^ :]+:)??(?:[0-9]+:)??"
_PREFIXES = rf"^{_GREP}(?:{'|'.join(_COLLECTORS)})+"

# It may be masked, cut or pseudonymised, and so begin with any group. A line number of grep's passes for one.
_IPV6 = r"(?i:[0-9a-fx*]{0,4}:[0-9a-fx*]*:)[^ \t,]*"
_ADDRESS = rf"(?:[0-9]{{1,3}}(?:\.[0-9*]{{1,3}}){{3}}(?:[:%/][0-9]+)*|{_IPV6}|\[[^ ]+)"
# These have a colon that isn't grep's: a socket, a hash with its kind, and an address cut to two groups.
_TAGGED = r"unix:[^ ,]*|[A-Za-z][0-9A-Za-z]*:[^ \t,.:]+|[0-9a-f]{1,4}:[0-9a-f]{1,4}"
_HOST = r"(?:[^ \t,:]+\.[^ \t,:]+|localhost)(?::[0-9]+)?"
_MORE = r"(?:, ?[^ ,]+)"
_LISTED = rf"(?:(?:unknown|-), ?)*{_ADDRESS}{_MORE}*"
_SITE = rf"{_IPV4}:[0-9]+|[^ ,:]*[A-Za-z_][^ ,:]*(?::[0-9]+)?|\[[^ ]+\]:[0-9]+"
_WHO = (
    rf"^(?:{_GREP}(?:(?:(?:https?://)?(?P<vhost>{_SITE}) |- )?(?P<address>{_LISTED})(?: {ADDRESSES})?"
    rf"|(?:(?P<named_vhost>{_SITE})|-) (?P<host>{_HOST}|unix:)|(?P<ported>[^ ,:]*[A-Za-z]:[0-9]+) -"
    rf"|(?P<name>(?:[^ \t,:\[]+(?::[0-9]+)?|{_TAGGED})(?:{_MORE}+(?: {ADDRESSES})?)?))"
    rf"|(?P<other>[^ \t,\[]+{_MORE}*))"
    r" (?P<ident>[^ \[]+) (?P<remote_user>[^\[]+)$"
)
_PLAIN_CLIENT = rf"^(?:[0-9.]+|{_IPV6}|[0-9A-Za-z._-]*[A-Za-z])$"
# Behind a prefix of an unknown kind, the true client ends up in the ident or the user.
_LATER_CLIENT = r"(?:[.:][^ ]*|localhost) - "
# A time of day, and what grep puts before a line of context, would pass for a client.
_FALSE_CLIENT = rf"^(?:(?:[0-9]{{2}}:){{2}}[0-9]{{2}}[0-9.]* [^-]|(?:[0-9]+|[^ ,]*[._/]log[^ ,]*)-{_IPV4} )"


def read_heads(heads: pl.Series) -> pl.DataFrame:
    before_bracket = heads.str.head(-len("] "))
    who = before_bracket.str.head(-_TIME_CHARACTERS)
    clients = who.str.head(-len(_NO_USER))
    plain = {
        "remote_addr": clients,
        "time_local": before_bracket.str.tail(_TIME_CHARACTERS),
        "vhost": nulls(len(heads)),
    }
    is_plain = who.str.ends_with(_NO_USER) & heads.str.ends_with("] ") & (clients != "")
    is_plain = patched(
        is_plain.to_frame("plain"),
        is_plain & holding(clients, "[^0-9.]"),
        lambda rows: clients.gather(rows).str.contains(_PLAIN_CLIENT).to_frame("plain"),
    ).to_series()
    return patched(pl.DataFrame(plain), ~is_plain, lambda rows: read_odd_heads(heads.gather(rows)))


def read_odd_heads(heads: pl.Series) -> pl.DataFrame:
    """Also `ident` and `remote_user`. `remote_addr` is null where the client can't be told."""
    parts = heads.str.replace(_PREFIXES, "").str.strip_chars_start().str.splitn(" [", 2).struct.unnest()
    who, time = parts.get_columns()
    time_local = pl.when(pl.col("time").str.ends_with("] ")).then(pl.col("time").str.strip_suffix("] "))
    return per_distinct(who, _read_who).with_columns(time=time).with_columns(time_local=time_local).drop("time")


def _read_who(texts: pl.Series) -> pl.DataFrame:
    ident, user, name = pl.col("ident"), pl.col("remote_user"), pl.coalesce("host", "name", "other", pl.lit(""))
    is_doubtful = pl.lit(texts).str.contains(_FALSE_CLIENT) | (
        pl.when(pl.col("address").is_not_null())
        .then((ident != "-") & user.str.contains(_LATER_CLIENT))
        .otherwise((ident + " " + user).str.contains(rf"{IP}[^ ]* |{_LATER_CLIENT}"))
    )
    return (
        texts.str.extract_groups(_WHO)
        .struct.unnest()
        .select(
            ident,
            user,
            remote_addr=pl.when(~is_doubtful).then(pl.coalesce("address", name)),
            vhost=pl.coalesce("vhost", "named_vhost", "ported"),
        )
    )
