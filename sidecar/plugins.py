"""Plugs the optional parts into their seams. Outside the commands, only this module names them."""

from collections.abc import Mapping

from sidecar.check.checker import Checker
from sidecar.daemon.daemon import Service
from sidecar.directed.supervisor import Supervisor
from sidecar.execute.executor import Engine, Engines
from sidecar.execute.forkserver import ForkEngine
from sidecar.execute.recipe import Recipe
from sidecar.fleet.address import Address
from sidecar.light.engine import LightEngine
from sidecar.model.settings import Settings
from sidecar.schedule.router import Router
from sidecar.store.database import Database
from sidecar.store.facts import FLEET

_BY_RUNTIME: dict[str | None, Engines] = {"light": LightEngine}


def engine_for(recipe: Recipe) -> Engine:
    return _BY_RUNTIME.get(recipe.build.runtime, ForkEngine)(recipe)


def router_for(database: Database, settings: Settings, checkers: Mapping[str, Checker]) -> Router:
    if not settings.broker:
        database.set_fact(FLEET, None)
        return Router()
    address = Address(settings.broker)
    from sidecar.fleet.router import FleetRouter  # now that its library is known to be there

    return FleetRouter(address, database, settings, checkers)


def services() -> list[Service]:
    return [Supervisor()]
