"""S3, Azure and Google Cloud Storage. pyarrow and `deltalake` each have a client, and both get the same settings.

Settings come from the address, or else the environment. Where neither has credentials, each client finds its own.
"""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from pyarrow import fs

from groupscore.common.addresses import is_url, split_query
from groupscore.common.errors import InputError, listing

_S3 = re.compile(r"s3a?://(?:([^/@:]*):(.*)@)?(.*)")
_AZURE = re.compile(r"abfss?://([^/@:]+)@([^/.]+)\.(?:dfs|blob)\.([^/]+)/?(.*)")
_GOOGLE = re.compile(r"gs://(anonymous@)?(.*)")
_S3_QUERY = ("region", "endpoint_override", "scheme")
_PUBLIC_AZURE = "core.windows.net"


@dataclass(frozen=True)
class Bucket(ABC):
    """A bucket or container, and the means to reach it."""

    name: str

    @abstractmethod
    def filesystem(self) -> Any:
        """pyarrow's client, whose paths start with the bucket's name."""

    @abstractmethod
    def for_delta(self) -> tuple[str, dict[str, str | None]]:
        """The bucket's address, without secrets, and the storage options of `deltalake`."""


@lru_cache(16)
def filesystem_of(bucket: Bucket) -> Any:
    """A client keeps its connections and its credentials between calls."""
    return bucket.filesystem()


def bucket_of(address: str) -> tuple[Bucket, str] | None:
    """The bucket of an address, and the rest of it. The rest is taken as it is spelt, as Spark takes it."""
    place, query = split_query(address)
    if found := _S3.fullmatch(place):
        key, secret, path = found.groups()
        name, _, rest = path.partition("/")
        return _S3Bucket.of(address, name, key and unquote(key), secret and unquote(secret), query[1:]), rest
    if found := _AZURE.fullmatch(place):
        name, account, cloud, rest = found.groups()
        return _AzureContainer.of(name, account, cloud, query[1:]), rest
    if (found := _GOOGLE.fullmatch(place)) and not query:
        name, _, rest = found[2].partition("/")
        return _GoogleBucket.of(name, is_anonymous=bool(found[1])), rest
    if address.startswith(("abfs:", "abfss:", "gs:")):
        raise InputError(
            f"{address} is not of the form abfss://container@account.dfs.core.windows.net/path or gs://bucket/path."
        )
    return None


@dataclass(frozen=True)
class _S3Bucket(Bucket):
    key: str | None
    secret: str | None
    region: str | None
    endpoint: str | None

    @classmethod
    def of(cls, address: str, name: str, key: str | None, secret: str | None, query: str) -> Bucket:
        given = dict(parse_qsl(query))
        if given.keys() - set(_S3_QUERY):
            raise InputError(f"{address}: the query of an S3 address may only set {listing(_S3_QUERY)}.")
        endpoint = given.get("endpoint_override") or os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL")
        if endpoint and not is_url(endpoint):
            endpoint = f"{given.get('scheme', 'https')}://{endpoint}"
        region = given.get("region") or os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION")
        return cls(name, key, secret, region, endpoint)

    def filesystem(self) -> Any:
        region = self.region or ("us-east-1" if self.endpoint else fs.resolve_s3_region(self.name))
        return fs.S3FileSystem(
            access_key=self.key, secret_key=self.secret, region=region, endpoint_override=self.endpoint
        )

    def for_delta(self) -> tuple[str, dict[str, str | None]]:
        return f"s3://{self.name}", {
            "aws_access_key_id": self.key,
            "aws_secret_access_key": self.secret,
            "aws_region": self.region or filesystem_of(self).region,
            "aws_endpoint_url": self.endpoint,
            "aws_allow_http": _allows_http(self.endpoint),
        }


@dataclass(frozen=True)
class _AzureContainer(Bucket):
    account: str
    cloud: str
    key: str | None
    signature: str | None
    endpoint: str | None

    @classmethod
    def of(cls, name: str, account: str, cloud: str, query: str) -> Bucket:
        """A query is a shared access signature."""
        key = None if query else os.getenv("AZURE_STORAGE_ACCOUNT_KEY") or os.getenv("AZURE_STORAGE_KEY")
        signature = None if key else query or os.getenv("AZURE_STORAGE_SAS_TOKEN", "").removeprefix("?")
        return cls(name, account, cloud, key, signature, os.getenv("AZURE_STORAGE_ENDPOINT"))

    def filesystem(self) -> Any:
        # pyarrow puts the account before a host that starts with a dot, and after any other.
        options = {"account_key": self.key, "sas_token": self.signature and f"?{self.signature}"}
        for service in ("blob", "dfs"):
            url = urlsplit(self.endpoint or f"https://.{service}.{self.cloud}")
            options |= {f"{service}_storage_authority": url.netloc, f"{service}_storage_scheme": url.scheme}
        return fs.AzureFileSystem(self.account, **{name: value for name, value in options.items() if value})

    def for_delta(self) -> tuple[str, dict[str, str | None]]:
        endpoint = self.endpoint or f"https://{self.account}.blob.{self.cloud}"
        # `deltalake` knows only the public cloud's addresses, and sends its requests to the endpoint.
        return f"abfss://{self.name}@{self.account}.dfs.{_PUBLIC_AZURE}", {
            "azure_storage_account_key": self.key,
            "azure_storage_sas_token": self.signature,
            "azure_storage_endpoint": endpoint,
            "azure_allow_http": _allows_http(endpoint),
        }


@dataclass(frozen=True)
class _GoogleBucket(Bucket):
    is_anonymous: bool
    emulator: str | None

    @classmethod
    def of(cls, name: str, is_anonymous: bool) -> Bucket:
        """As with Google's own libraries, an emulator is sent no credentials."""
        emulator = os.getenv("STORAGE_EMULATOR_HOST")
        if emulator and not is_url(emulator):
            emulator = f"http://{emulator}"
        return cls(name, is_anonymous or bool(emulator), emulator)

    def filesystem(self) -> Any:
        url = urlsplit(self.emulator or "")
        # By default pyarrow tries a store that it cannot reach for a quarter of an hour.
        return fs.GcsFileSystem(
            anonymous=self.is_anonymous,
            scheme=url.scheme or None,
            endpoint_override=url.netloc or None,
            retry_time_limit=timedelta(minutes=1),
        )

    def for_delta(self) -> tuple[str, dict[str, str | None]]:
        return f"gs://{self.name}", {
            "google_skip_signature": "true" if self.is_anonymous else None,
            "google_base_url": self.emulator,
            "allow_http": _allows_http(self.emulator),
        }


def _allows_http(endpoint: str | None) -> str | None:
    return "true" if (endpoint or "").startswith("http://") else None
