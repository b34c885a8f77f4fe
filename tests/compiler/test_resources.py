"""Resources that ops declare, that the UI shows, and that a team replaces."""

import pickle

import dagster as dg
import pytest

from tests.compiler.test_assets import failure, taking
from wf_defs import UsageError, load_definitions
from wf_resources import GuardResource, OpenAIResource
from wf_resources.configurable import RESOURCES
from wf_resources.providers import PROVIDERS
from wf_resources.providers.base import Provider, ProviderSettings, Reply

TWO = "steps: [{id: a, prompt: hi}, {id: b, python: 'tools:note'}]"


class Canned(Provider):
    def identity(self, model):
        return "canned"

    async def ask(self, request, observer):
        observer.admit()
        return Reply(text="canned")


class CannedResource(dg.ConfigurableResource):
    def create_resource(self, context):
        return Canned("main", ProviderSettings(type="canned"), None, None)


class Shouting(dg.IOManager):
    def __init__(self):
        self.stored = {}

    def handle_output(self, context, obj):
        self.stored[context.asset_key.to_user_string()] = obj

    def load_input(self, context):
        return self.stored[context.asset_key.to_user_string()].upper()


def test_each_op_declares_what_its_step_uses(wf):
    wf.configure(main={"fallback": "spare"}, providers={"spare": wf.folder.main, "idle": wf.folder.main})
    wf.pipeline("steps: [{id: a, prompt: hi}, {id: b, run: 'true'}, {id: c, template: x}]")
    job = load_definitions(wf.root).resolve_job_def("main")
    used = {node.name: node.definition.required_resource_keys - {"wf_run"} for node in job.nodes}
    assert used == {"a": {"provider_main", "provider_spare"}, "b": {"guard"}, "c": set()}


def test_a_providers_settings_are_shown_without_a_secret(wf):
    wf.configure(main={"api_key": "k1", "base_url": "http://me:pw@localhost/v1", "headers": {"X-Auth": "h1"}})
    resources = load_definitions(wf.root).resources
    (provider,) = (each for key, each in resources.items() if "provider_main" in key)
    assert isinstance(provider, OpenAIResource) and provider.model == "test"
    assert not any(secret in str(provider.written()) for secret in ("k1", "pw", "h1"))


def test_the_settings_of_wf_yaml_come_back_from_dagster_unchanged(wf):
    """Or else they would pass for changes, and no step would go to a worker."""
    key = {"command": ["echo", "k1"], "every": "5m"}
    rich = {
        "api_key": key,
        "headers": {"A": 1, "B": key},
        "rpm": 60,
        "timeout": "1m",
        "price": {"input": 1, "output": 2},
    }
    agent = {"type": "claude", "args": ["--x"], "reads": ["."]}
    wf.configure(main=rich, providers={"agent": agent}, workspaces={"docs": {"path": "."}})
    wf.pipeline(TWO)
    resources = load_definitions(wf.root).resolve_job_def("main").resource_defs
    with dg.build_resources(resources, resource_config={"wf_run": {"config": {}}}) as built:
        assert not built.wf_run.has_replacements and "k1" not in str(built.provider_main.written())


def test_the_resources_have_the_settings_of_wf_yaml():
    for kind in set(RESOURCES.values()):
        keys = [PROVIDERS[name].Settings.model_fields for name in RESOURCES if RESOURCES[name] is kind]
        assert set(kind.model_fields) == set().union(*keys)


def test_the_project_in_the_working_directory_has_plain_keys_and_merges_with_another(wf, tmp_path, monkeypatch):
    monkeypatch.chdir(wf.root)
    wf.pipeline(TWO)
    (tmp_path / "wf.yaml").write_text("providers: {main: {type: local}}")
    merged = dg.Definitions.merge(load_definitions(), load_definitions(tmp_path))
    assert isinstance(merged.resources["guard"], GuardResource) and merged.resources["provider_main"].model == "test"


def test_a_resource_takes_its_key_from_a_variable_and_keeps_it_secret(wf, jobs, server, monkeypatch):
    monkeypatch.setenv("MY_OWN", server.key)
    monkeypatch.delenv("TEST_API_KEY")
    wf.configure(main={"api_key": "none"})
    wf.pipeline(TWO)
    server.respond = lambda call: f"It is {server.key}"
    mine = OpenAIResource(base_url=server.url, api_key=dg.EnvVar("MY_OWN"), model="mine", timeout="30s", rpm=600)
    jobs.resources = {"provider_main": mine, "guard": GuardResource(workspaces={"docs": {"path": "."}})}
    jobs.launch()
    assert server.calls[0].body["model"] == "mine" and wf.notes == ["It is ***"]


def test_a_wrong_setting_of_a_resource_is_named(wf, jobs):
    wf.pipeline(TWO)
    jobs.resources = {"provider_main": OpenAIResource(timeout="soon")}
    assert "`timeout`" in failure(jobs.materialize("main/a", succeeds=False))


def test_a_setting_from_the_launchpad_keeps_the_key_that_is_hidden_there(wf, jobs, server, monkeypatch):
    monkeypatch.chdir(wf.root)
    wf.configure(main={"api_key": server.key})
    wf.pipeline(TWO)
    jobs.materialize("main/a", run_config={"resources": {"provider_main": {"config": {"model": "other"}}}})
    assert server.calls[0].body["model"] == "other"


def test_a_pool_holds_back_ops_beyond_its_limit(wf, jobs, server, tmp_path):
    wf.pipeline("pool: models\nsteps: [{id: a, prompt: a}, {id: b, prompt: b, needs: []}]")
    assert {each.op.pool for each in jobs.definitions().assets} == {"models"}
    # The event log that the other tests share has no pools.
    jobs.instance = dg.DagsterInstance.local_temp(str(tmp_path))
    jobs.instance.event_log_storage.set_concurrency_slots("models", 1)
    server.latency = 0.5
    jobs.launch()
    assert (len(server.calls), server.peak) == (2, 1)
    assert jobs.instance.event_log_storage.get_concurrency_info("models").active_slot_count == 0


def test_a_replaced_provider_answers_and_needs_no_key(wf, jobs, server, monkeypatch):
    monkeypatch.delenv("TEST_API_KEY")
    wf.pipeline(TWO)
    jobs.resources = {"provider_main": CannedResource()}
    jobs.launch()
    jobs.materialize("*main/b")
    assert wf.notes == ["canned", "canned"] and not server.calls


def test_a_replaced_providers_outputs_do_not_pass_for_real_ones(wf, jobs, server):
    wf.pipeline(TWO)
    jobs.resources = {"provider_main": CannedResource()}
    jobs.launch()
    jobs.resources = None
    jobs.materialize("main/b")
    assert wf.notes[0] == "canned" != wf.notes[1] and len(server.calls) == 1


def test_an_unknown_key_is_an_error(wf):
    with pytest.raises(UsageError, match='Did you mean "provider_main"'):
        load_definitions(wf.root, resources={"provider_mian": object()})


def test_outputs_are_stored_and_loaded_by_a_teams_io_manager(wf, jobs):
    wf.pipeline("steps: [{id: a, template: quiet}, {id: b, python: 'tools:note'}]")
    jobs.resources = {"io_manager": (manager := Shouting())}
    jobs.launch(limit=1)
    assert not manager.stored
    run = jobs.launch()
    assert manager.stored == {"main/a": "quiet", "main/b": "QUIET"}
    assert wf.folder.json("show", run.run_id)["output"] == "QUIET"


def test_a_teams_io_manager_gets_a_long_output_as_a_list(wf, jobs):
    wf.write("rows.csv", "text\n" + f"{'x' * 1000}\n" * 9_000)
    wf.pipeline("steps: [{id: a, read: rows.csv}]")
    jobs.resources = {"io_manager": (manager := Shouting())}
    jobs.launch()
    assert manager.stored["main/a"] == [{"text": "x" * 1000}] * 9_000


def test_dagsters_own_io_manager_keeps_each_partition(wf, jobs, tmp_path):
    partitions = "partitions: {values: [eu, us], input: area}\ninputs: {area: string}\n"
    wf.pipeline(partitions + "steps: [{id: a, template: ['{{ inputs.area }}']}]")
    jobs.resources = {"io_manager": dg.FilesystemIOManager(base_dir=str(tmp_path))}
    jobs.launch(inputs={"area": "eu"})
    jobs.materialize("main/a", partition_key="us")
    assert pickle.loads((tmp_path / "main/a/eu").read_bytes()) == ["eu"]
    got = []
    jobs.materialize("mine", beside=taking(["main", "a"], got))
    assert got == [{"eu": ["eu"], "us": ["us"]}]
