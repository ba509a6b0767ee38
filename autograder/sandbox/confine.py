"""The last trusted steps of a new process, which make it a confined worker."""

from __future__ import annotations

import faulthandler
import os
import signal
import sys
from typing import NoReturn

from autograder.sandbox import linux, watchdog
from autograder.sandbox.layers import Layers
from autograder.worker import channel, meter, serve

DUMP_SIGNAL = signal.SIGUSR2


def become_worker(streams: list[int]) -> NoReturn:
    connection, out, err, dumps, claims = streams
    for source, target in ((os.open(os.devnull, os.O_RDONLY), 0), (out, 1), (err, 2)):
        os.dup2(source, target)
        os.close(source)
    faulthandler.enable(dumps)
    faulthandler.register(DUMP_SIGNAL, dumps)
    channel.connect(connection)
    meter.connect(claims)
    settings = channel.receive()
    uid = settings["uid"]
    try:
        linux.limit_resources(settings["memory"], settings["file_size"])
        if uid:
            # This only stops a flood until the watchdog comes, whose limits hold in every mode.
            linux.limit_tasks_of_uid(settings["processes"] + 2 * watchdog.MAX_THREADS)
            for stream in (1, 2):  # Only a pipe's owner can open it again, as /dev/stdout does.
                os.fchown(stream, uid, uid)
        Layers(**settings["layers"]).apply(settings["home"], uid)
    except OSError as error:
        channel.send("failed", str(error))
        os._exit(1)
    sys.modules["autograder"].__path__ = []  # On no machine can student code import more of us.
    serve.main(settings["home"], settings["folder"], settings["temp"], settings["site"])
