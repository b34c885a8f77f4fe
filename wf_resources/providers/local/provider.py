from wf_resources.providers.base import Provider
from wf_resources.providers.local.settings import LocalSettings


class LocalProvider(Provider[LocalSettings]):
    Settings = LocalSettings
    reports_cost = True
