"""labgrid's coordinator, over the gRPC protocol that its own client speaks."""

import itertools
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import grpc
from labgrid.remote.common import Place, Reservation, ResourceEntry
from labgrid.remote.generated import labgrid_coordinator_pb2 as messages
from labgrid.remote.generated.labgrid_coordinator_pb2_grpc import CoordinatorStub
from labgrid.util import labgrid_version
from labgrid.util.proxy import proxymanager

from orchestrator.schema.errors import AccessError, DeviceError, LinkError

_DEFAULT_PORT = 20408


@dataclass(frozen=True)
class PlaceInfo:
    """What orch needs to know of a place."""

    name: str
    aliases: frozenset[str]
    tags: Mapping[str, str]
    holder: str | None


@dataclass(frozen=True)
class Service:
    """A place's NetworkService."""

    address: str
    username: str
    port: int
    proxy: str | None
    """The exporter's host, if the board can be reached only through that."""


class Coordinator:
    """Each request has a connection of its own, so none depends on one that is hours old."""

    def __init__(self, address: str, owner: str, timeout_s: float) -> None:
        self.address, self._owner, self._timeout_s = address, owner, timeout_s

    def places(self) -> list[PlaceInfo]:
        places = self._call("GetPlaces", messages.GetPlacesRequest()).places
        return [
            PlaceInfo(p.name, frozenset(p.aliases), dict(p.tags), p.acquired or None)
            for p in places
        ]

    def reservations(self) -> dict[str, str]:
        """Returns each reservation's owner, by its token."""
        answer = self._call("GetReservations", messages.GetReservationsRequest())
        return {each.token: each.owner for each in answer.reservations}

    def reserve(self, tags: Mapping[str, str]) -> str:
        filters = {"main": messages.Reservation.Filter(filter=tags)}
        request = messages.CreateReservationRequest(filters=filters)
        return str(self._call("CreateReservation", request).reservation.token)

    def allocation(self, token: str) -> str | None:
        """Returns the reserved place, once there is one. Asking keeps a reservation alive."""
        answer = self._call("PollReservation", messages.PollReservationRequest(token=token))
        reservation = Reservation.from_pb2(answer.reservation)
        if reservation.state.name in ("expired", "invalid"):
            raise AccessError(f"labgrid's reservation is {reservation.state.name}. Run again.")
        return next(iter(reservation.allocations.get("main", ())), None)

    def cancel(self, token: str) -> None:
        self._call("CancelReservation", messages.CancelReservationRequest(token=token))

    def acquire(self, place: str) -> None:
        self._call("AcquirePlace", messages.AcquirePlaceRequest(placename=place))

    def release(self, place: str, holder: str) -> None:
        """Releases a place, unless another holds it."""
        self._call("ReleasePlace", messages.ReleasePlaceRequest(placename=place, fromuser=holder))

    def services(self, place: str) -> list[Service]:
        everything = messages.Subscribe(all_places=True), messages.Subscribe(all_resources=True)
        with self._session(*everything) as (_, updates):
            own = [Place.from_pb2(u.place) for u in updates if u.place.name == place]
        found = []
        for resource in (u.resource for u in updates if u.resource.cls == "NetworkService"):
            at = resource.path
            path = at.exporter_name, at.group_name, resource.cls, at.resource_name
            if resource.avail and any(each.hasmatch(path) for each in own):
                params = ResourceEntry.data_from_pb2(resource)["params"]
                extra = params.get("extra", {})
                proxy = extra.get("proxy") if extra.get("proxy_required") else None
                login = str(params["address"]), str(params["username"])
                found.append(Service(*login, int(params.get("port", 22)), proxy))
        return found

    def _call(self, method: str, request: Any) -> Any:
        with self._session() as (stub, _):
            return getattr(stub, method)(request, timeout=self._timeout_s)

    @contextmanager
    def _session(self, *subscriptions: Any) -> Iterator[tuple[Any, list[Any]]]:
        """Opens a connection, and the stream on it from which the coordinator learns who calls."""
        hello = messages.StartupDone(version=labgrid_version(), name=self._owner)
        opening = [
            messages.ClientInMessage(startup=hello),
            *(messages.ClientInMessage(subscribe=each) for each in subscriptions),
            messages.ClientInMessage(sync=messages.Sync(id=1)),
        ]
        over = threading.Event()

        def outgoing() -> Iterator[Any]:
            yield from opening
            over.wait()

        target = proxymanager.get_grpc_address(self.address, default_port=_DEFAULT_PORT)
        try:
            with grpc.insecure_channel(target, [("grpc.use_local_subchannel_pool", 1)]) as channel:
                stub = CoordinatorStub(channel)
                stream = stub.ClientStream(outgoing(), timeout=self._timeout_s)
                until_synced = itertools.takewhile(lambda each: not each.HasField("sync"), stream)
                yield stub, [update for each in until_synced for update in each.updates]
        except grpc.RpcError as error:
            raise self._failure(error) from None
        finally:
            over.set()

    def _failure(self, error: Any) -> DeviceError:
        if error.code().name in ("UNAVAILABLE", "DEADLINE_EXCEEDED", "UNIMPLEMENTED"):
            return LinkError(
                f"No labgrid coordinator answers at {self.address}. Check LG_COORDINATOR, and that "
                "it runs labgrid 25 or newer."
            )
        return AccessError(f"labgrid's coordinator refused: {error.details()}.")
