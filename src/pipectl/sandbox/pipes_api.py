"""The ten calls of the Pipes API."""

from collections.abc import Callable

from pipectl.model.arn import pipe_arn
from pipectl.model.shapes import Shape, create_pipe_shape
from pipectl.sandbox import updates
from pipectl.sandbox.calls import Call, Json
from pipectl.sandbox.errors import ApiError, conflict, denied, invalid, not_found
from pipectl.sandbox.faults import Faults
from pipectl.sandbox.listing import list_pipes
from pipectl.sandbox.pipe_rules import check_pipe, late_failure
from pipectl.sandbox.readback import shown
from pipectl.sandbox.resources import blocks_in, default_batch_size, source_block
from pipectl.sandbox.settings import Settings
from pipectl.sandbox.shape_rules import check_value
from pipectl.sandbox.states import PipeRevision, Store, StoredPipe
from pipectl.sandbox.tag_rules import MOST_TAGS, check_keys, check_tags

_TAG_REFUSAL = "BadRequestException"
_TAG_KEYS = Shape("list", minimum=1, maximum=MOST_TAGS, item=Shape("string", minimum=1, maximum=128))


class PipesService:
    def __init__(self, store: Store, settings: Settings, faults: Faults) -> None:
        self._store = store
        self._settings = settings
        self._faults = faults
        self._operations: dict[str, Callable[[Call, float], Json | None]] = {
            "CreatePipe": self._create,
            "DescribePipe": self._describe,
            "ListPipes": self._list,
            "UpdatePipe": self._update,
            "StartPipe": self._start,
            "StopPipe": self._stop,
            "DeletePipe": self._delete,
            "TagResource": self._tag,
            "UntagResource": self._untag,
            "ListTagsForResource": self._list_tags,
        }

    def serve(self, call: Call, now: float) -> Json | None:
        return self._operations[call.operation](call, now)

    def _create(self, call: Call, now: float) -> Json:
        request = call.parameters
        check_value(request, create_pipe_shape())
        tags = dict(request.get("Tags", {}))
        check_tags(tags, (), "ValidationException")
        revision = self._accepted(updates.created(request), None, call, now)
        pipes, name = self._pipes(call), request["Name"]
        if name in pipes:
            raise conflict(name, "already exists")
        if len(pipes) >= self._settings.quota:
            raise ApiError(
                "ServiceQuotaExceededException",
                f"The account has reached its limit of {self._settings.quota} pipes in this region.",
                resourceId=name,
                resourceType="Pipe",
                serviceCode="pipes",
            )
        pipe = pipes[name] = StoredPipe(call.account, call.region, name, revision, tags, now, now)
        # Only this answer has fractions of a second, so its times never equal a later DescribePipe's.
        return self._provision(pipe, "CREATING", revision, call, now) | {
            "CreationTime": now,
            "LastModifiedTime": now,
        }

    def _describe(self, call: Call, now: float) -> Json:
        pipe, switches = self._pipe(call), self._settings.switches
        if switches.describe_lags and now < pipe.created + self._settings.lag_seconds:
            raise not_found(pipe.name)
        config, batch_size = pipe.revision
        key = config.get("KmsKeyIdentifier")
        decrypted = not key or self._settings.can_decrypt or call.from_console
        if not decrypted and switches.describe_fails_without_decrypt:
            raise denied(call.principal, "kms:Decrypt", str(key))
        view = shown(config, batch_size, call, switches, decrypted=decrypted)
        return pipe.summary(switches) | view | {"Tags": dict(pipe.tags)}

    def _list(self, call: Call, now: float) -> Json:
        return list_pipes(self._pipes(call), call, self._settings, now)

    def _update(self, call: Call, now: float) -> Json:
        request, switches = call.parameters, self._settings.switches
        check_value(request, create_pipe_shape(), update=True)
        pipe = self._usable_pipe(call)
        if pipe.state == "CREATE_FAILED" and switches.failed_create_refuses_update:
            raise conflict(pipe.name, "cannot be updated in state CREATE_FAILED")
        config = updates.updated(pipe.revision.config, request, switches)
        resets_batch = blocks_in(request.get("SourceParameters", {})) or switches.batch_size_recomputed
        revision = self._accepted(config, None if resets_batch else pipe.revision.batch_size, call, now)
        return self._provision(pipe, "UPDATING", revision, call, now)

    def _start(self, call: Call, now: float) -> Json:
        pipe, switches = self._usable_pipe(call), self._settings.switches
        if pipe.state == "RUNNING" and switches.start_on_running_conflicts:
            raise conflict(pipe.name, "is already running")
        if pipe.state == "RUNNING" and not switches.needless_start_stop_transitions:
            return pipe.stub()
        return self._provision(pipe, "STARTING", pipe.desire("RUNNING"), call, now)

    def _stop(self, call: Call, now: float) -> Json:
        pipe = self._usable_pipe(call)
        needless = pipe.state == pipe.revision.config["DesiredState"] == "STOPPED"
        if not needless or self._settings.switches.needless_start_stop_transitions:
            self._store.begin(pipe, "STOPPING", pipe.desire("STOPPED"), now)
        return pipe.stub()

    def _delete(self, call: Call, now: float) -> Json:
        switches = self._settings.switches
        pipe = self._pipe(call) if switches.delete_interrupts_transitions else self._idle_pipe(call)
        if pipe.state != "DELETING":
            desired = pipe.desire("DELETED" if switches.deleting_shows_deleted else "STOPPED")
            self._store.begin(pipe, "DELETING", desired, now)
        return pipe.stub()

    def _tag(self, call: Call, now: float) -> None:
        sent = call.parameters.get("tags", {})
        check_value(sent, create_pipe_shape().members["tags"])
        pipe = self._tagged_pipe(call)
        check_tags(sent, pipe.tags, _TAG_REFUSAL)
        self._retag(pipe, pipe.tags | sent, now)

    def _untag(self, call: Call, now: float) -> None:
        keys = call.parameters.get("tagKeys", [])
        check_value(keys, _TAG_KEYS)
        pipe = self._tagged_pipe(call)
        check_keys(keys, _TAG_REFUSAL)
        self._retag(pipe, {key: value for key, value in pipe.tags.items() if key not in keys}, now)

    def _list_tags(self, call: Call, now: float) -> Json:
        return {"tags": dict(self._tagged_pipe(call).tags)}

    def _retag(self, pipe: StoredPipe, tags: dict[str, str], now: float) -> None:
        switches = self._settings.switches
        if pipe.transition and switches.tagging_conflicts_in_transition:
            raise conflict(pipe.name)
        pipe.tags = tags
        if switches.tagging_moves_modified_time:
            pipe.modified = now

    def _accepted(self, config: Json, chosen_batch_size: int | None, call: Call, now: float) -> PipeRevision:
        batch_size = (
            source_block(config)[1].get("BatchSize") or chosen_batch_size or default_batch_size(config)
        )
        check_pipe(config, call, batch_size)
        if self._settings.switches.fresh_role_refused and (
            self._faults.role_is_fresh(config["RoleArn"], now)
            or not self._store.data_plane.role_can_be_assumed(config, call)
        ):
            raise invalid(f"The role {config['RoleArn']} cannot be assumed by pipes.amazonaws.com.")
        return PipeRevision(config, batch_size)

    def _provision(
        self, pipe: StoredPipe, state: str, revision: PipeRevision, call: Call, now: float
    ) -> Json:
        config, data_plane = revision.config, self._store.data_plane
        can_read = self._faults.role_can_read(config["RoleArn"], now) and data_plane.role_can_read(
            config, call
        )
        failure = late_failure(config, role_can_read=can_read) or data_plane.setup_failure(config)
        sends_source = state == "UPDATING" and bool(call.parameters.get("SourceParameters"))
        self._store.begin(pipe, state, revision, now, failure, sends_source=sends_source)
        return pipe.stub() | {"DesiredState": config["DesiredState"]}

    def _pipes(self, call: Call) -> dict[str, StoredPipe]:
        return self._store.pipes[call.account, call.region]

    def _pipe(self, call: Call) -> StoredPipe:
        if pipe := self._pipes(call).get(call.name or ""):
            return pipe
        check_value(call.name, create_pipe_shape().members["name"])
        raise not_found(call.name)

    def _idle_pipe(self, call: Call) -> StoredPipe:
        pipe = self._pipe(call)
        if pipe.transition:
            raise conflict(pipe.name)
        return pipe

    def _usable_pipe(self, call: Call) -> StoredPipe:
        pipe = self._idle_pipe(call)
        self._store.data_plane.refuse_if_source_is_gone(pipe)
        return pipe

    def _tagged_pipe(self, call: Call) -> StoredPipe:
        arn = call.parameters["resourceArn"]
        if not call.name:
            raise ApiError(_TAG_REFUSAL, f"{arn} is not the ARN of a pipe.")
        if arn != pipe_arn(call.account, call.region, call.name):
            raise not_found(call.name)
        return self._pipe(call)
