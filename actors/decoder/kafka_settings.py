"""The Java client's connection and security settings, as librdkafka spells them."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import structlog
from confluent_kafka import KafkaError, KafkaException

from blizzard.actors.decoder.errors import BadConfig
from blizzard.actors.runtime.small_files import read_small_text

_T = TypeVar("_T")

_SECURITY_PREFIXES = ("security.", "ssl.", "sasl.")
_LOGIN_MODULE = re.compile(r"\s*\S*\.(Plain|Scram)LoginModule\s")
_LOGIN_OPTION = re.compile(r"""(\w+)\s*=\s*(?:"((?:\\.|[^"\\])*)"|'([^']*)'|([^\s;]+))""")
# librdkafka negotiates the version of TLS by itself.
_WITHOUT_EFFECT = ("ssl.protocol", "ssl.enabled.protocols")
_DENIED = {
    KafkaError._AUTHENTICATION,
    KafkaError.SASL_AUTHENTICATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
}

log = structlog.get_logger()


def stream_connection(properties: Mapping[str, str]) -> dict[str, str]:
    """The brokers and the security settings of a stream config."""
    plain = without_consumer_prefix(properties)
    brokers = plain.get("broker.list") or plain.get("bootstrap.servers")
    if not brokers:
        raise BadConfig('set "stream.kafka.broker.list" to the brokers, as HOST:PORT,HOST:PORT')
    security = {name: value for name, value in plain.items() if name.startswith(_SECURITY_PREFIXES)}
    return {"bootstrap.servers": brokers, **from_java(security)}


def without_consumer_prefix(properties: Mapping[str, str]) -> dict[str, str]:
    return {name.removeprefix("consumer.prop."): value for name, value in properties.items()}


def read_properties(path: Path) -> dict[str, str]:
    """A file of `name=value` lines, as Kafka's own tools take."""
    try:
        text = read_small_text(path)
    except (OSError, UnicodeError) as error:
        raise BadConfig(f"cannot read {path}: {error}") from None
    properties = {}
    for line in map(str.strip, text.replace("\\\n", " ").splitlines()):
        if line and not line.startswith(("#", "!")):
            name, equals, value = line.partition("=")
            if not equals:
                raise BadConfig(f"{path} has a line without '='; write each as name=value")
            properties[name.strip()] = value.strip()
    return from_java(properties)


def from_java(properties: Mapping[str, str]) -> dict[str, str]:
    """Names that need no translation pass through, for librdkafka to accept or refuse."""
    settings = {name: value for name, value in properties.items() if name not in _WITHOUT_EFFECT}
    if login := settings.pop("sasl.jaas.config", None):
        settings |= _credentials(login)
    if settings.get("ssl.endpoint.identification.algorithm") == "":
        settings["ssl.endpoint.identification.algorithm"] = "none"
    _translate_stores(settings)
    return settings


def make_client(kind: Callable[[dict[str, Any]], _T], settings: Mapping[str, object]) -> _T:
    """A consumer or producer whose complaints go to our log."""
    reported: set[int] = set()

    def report(error: KafkaError) -> None:
        # An absent broker fails many times a second.
        if error.code() not in reported:
            reported.add(error.code())
            log.warning("Kafka reports a problem", reason=error.str())

    try:
        return kind({"client.id": "blizzard", **settings, "error_cb": report, "log_level": 0})
    except KafkaException as error:
        raise BadConfig(f"a Kafka setting is not supported: {error.args[0].str()}") from None


def is_permanent(error: KafkaError) -> bool:
    return error.fatal() or error.code() in _DENIED or error.code() == KafkaError.TOPIC_EXCEPTION


def _credentials(login: str) -> dict[str, str]:
    options = {
        name: re.sub(r"\\(.)", r"\1", quoted) or single_quoted or bare
        for name, quoted, single_quoted, bare in _LOGIN_OPTION.findall(login)
    }
    if not _LOGIN_MODULE.match(login) or not {"username", "password"} <= options.keys():
        raise BadConfig(
            '"sasl.jaas.config" is supported only for PlainLoginModule and ScramLoginModule, with '
            "a username and a password; for others use librdkafka's own sasl.* settings"
        )
    return {"sasl.username": options["username"], "sasl.password": options["password"]}


def _translate_stores(settings: dict[str, str]) -> None:
    trust_type = settings.pop("ssl.truststore.type", "JKS").upper()
    settings.pop("ssl.truststore.password", None)
    if location := settings.pop("ssl.truststore.location", None):
        if trust_type != "PEM":
            raise BadConfig(
                f'"ssl.truststore.location" is a {trust_type} store, which is not supported; '
                'export it with `keytool -list -rfc` and set "ssl.truststore.type" to "PEM"'
            )
        settings["ssl.ca.location"] = location
    key_type = settings.pop("ssl.keystore.type", "PKCS12").upper()
    if "ssl.keystore.location" in settings and key_type != "PKCS12":
        if key_type != "PEM":
            raise BadConfig(
                f'"ssl.keystore.type" is {key_type}, which is not supported; convert the store to '
                "PKCS12 with `keytool -importkeystore`"
            )
        location = settings.pop("ssl.keystore.location")
        settings["ssl.key.location"] = settings["ssl.certificate.location"] = location
