"""The worker that runs the user's script: `python -m ... LIFELINE MESSAGES COMMAND`.

It adopts all that the script starts, even in new sessions, so that none of it can be left behind.
"""

import os
import subprocess
import sys
import threading
from functools import partial

from kreduce import system
from kreduce.execution import protocol
from kreduce.execution.protocol import Ending, Phase


def main(lifeline: int, messages: int, command: str) -> None:
    system.adopt_orphans(True)
    say = partial(protocol.say, messages)
    system.forbid_core_dumps()

    def end_with_controller() -> None:
        os.read(lifeline, 1)
        system.kill_descendants(os.getpid())
        os._exit(0)

    watcher = threading.Thread(target=end_with_controller)
    watcher.start()
    for _ in sys.stdin:
        say({"phase": Phase.RUNNING})
        folder = protocol.SCRIPT_FOLDER
        status = subprocess.call(command, shell=True, cwd=folder, stdin=subprocess.DEVNULL)
        system.kill_descendants(os.getpid())
        system.reap_children()
        code = system.describe_exit(status)
        say(
            {"ending": Ending.ERROR, "code": code, "status": status}
            if status
            else {"ending": Ending.DONE}
        )


if __name__ == "__main__":
    main(system.inherited(int(sys.argv[1])), system.inherited(int(sys.argv[2])), sys.argv[3])
