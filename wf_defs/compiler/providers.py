"""Providers as Dagster resources. Dagster stores and shows a resource's config, so that holds no secret."""

import contextlib
import re
from typing import Any

from pydantic import ValidationError

from wf_defs.execution.executor import PlainFailure
from wf_defs.spec.loading.validation import unknown
from wf_defs.spec.project import Project
from wf_resources.configurable import RESOURCES, ProviderResource
from wf_resources.errors import StepError
from wf_resources.providers import PROVIDERS
from wf_resources.providers.base import Provider, ProviderSettings
from wf_resources.secrets import Secrets
from wf_resources.secrets.urls import hide_url_passwords
from wf_resources.values import Json, map_text

_MAY_BE_SECRET = ("api_key", "headers", "command", "args")
_HIDDEN = "(hidden)"


def provider_keys(project: Project) -> dict[str, str]:
    """Gives the key of each provider's resource, by the provider's name."""
    keys: dict[str, str] = {}
    for name in project.config.providers:
        key = "provider_" + re.sub(r"\W", "_", name, flags=re.ASCII)
        keys[name] = key if key not in keys.values() else f"{key}_{len(keys)}"
    return keys


def provider_resource(settings: ProviderSettings, secrets: Secrets) -> ProviderResource:
    """The resource holds the settings as they are written, with their variables unresolved."""
    kind = RESOURCES.get(settings.type, ProviderResource)
    shown: dict[str, Json] = {}
    for key, value in settings.model_dump(mode="json", exclude_unset=True, exclude_none=True).items():
        if key in _MAY_BE_SECRET:
            shown[key] = map_text(value, lambda text: text if re.fullmatch(r"\$\{\w+\}", text) else _HIDDEN)
        elif key in kind.model_fields:
            shown[key] = map_text(value, lambda text: secrets.mask_text(hide_url_passwords(text)))
    return kind(**shown)


def make_provider(
    project: Project, name: str, key: str, resource: object, shown: ProviderResource | None, secrets: Secrets
) -> Provider[Any]:
    """`shown` is what stands for wf.yaml's entry in Dagster, unless a team has replaced that."""
    if isinstance(resource, Provider):
        return resource
    if not isinstance(resource, ProviderResource):
        raise PlainFailure(
            f'The resource "{key}" is a {type(resource).__name__}. Give one of wf_resources\' own, such as an '
            "OpenAIResource; or a wf_resources.providers.base.Provider, or a resource that makes one."
        )
    settings, written = project.config.providers[name], resource.written()
    if shown is None:
        settings = _validated(key, written, secrets)
    elif changes := {field: value for field, value in written.items() if value != shown.written().get(field)}:
        # They were made in a Launchpad. A re-execution may bring back what was hidden before wf.yaml was edited.
        changes = {field: value for field, value in changes.items() if _HIDDEN not in str(value)}
        settings = _validated(key, {**settings.model_dump(exclude_unset=True), **changes}, secrets)
    return PROVIDERS[settings.type](name, settings, secrets, project.root)


def _validated(key: str, written: dict[str, Json], secrets: Secrets) -> ProviderSettings:
    if written["type"] not in PROVIDERS:
        raise PlainFailure(f'The resource "{key}": {unknown("type", written["type"], PROVIDERS.names())}')
    try:
        settings = PROVIDERS[written["type"]].Settings.model_validate(written)
    except ValidationError as error:
        problems = (f"`{'.'.join(map(str, each['loc']))}`: {each['msg']}." for each in error.errors())
        raise PlainFailure(f'The resource "{key}" cannot be used. {" ".join(problems)}') from None
    for text in settings.secret_texts():
        # The first call says which variable is not set.
        with contextlib.suppress(StepError):
            secrets.add(secrets.expand(text))
    secrets.add_url(written.get("base_url", ""))
    return settings
