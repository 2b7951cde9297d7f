"""An ACP agent that carries out a prompt of the form `[["say", "hello"], ...]`: each step is a method here.

Its one argument is a folder for its notes: every message that it got, and what it asked. QUIRKS in the
environment, a list of words, changes how it behaves.
"""

import itertools
import json
import os
import queue
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

NOTES = Path(sys.argv[1])
QUIRKS = os.environ.get("QUIRKS", "").split()
CHOICES = {"model": ["small", "large"], "think": ["low", "high"], "mode": ["careful", "plan", "rash"]}
OPTIONS = [
    {"optionId": kind[::-1], "name": kind, "kind": kind}
    for kind in ("allow_always", "allow_once", "reject_once")
]


class Agent:
    def __init__(self):
        self.session = None
        self.ids = itertools.count(1)
        self.answers = {}
        self.cancelled = threading.Event()
        self.steered = threading.Event()
        self.prompting = False
        self.writing = threading.Lock()
        self.values = {"model": "small", "think": "low", "mode": "rash"}

    def serve(self):
        if "banner" in QUIRKS:
            print("Need to install the following packages", flush=True)
        for line in sys.stdin:
            message = json.loads(line)
            with (NOTES / "heard").open("a") as file:
                file.write(line)
            if "method" not in message:
                self.answers[message["id"]].put(message)
            elif message["method"] == "session/cancel":
                self.cancelled.set()
            else:
                if message["method"] == "session/prompt":
                    self.cancelled.clear()
                threading.Thread(target=self.answer, args=(message,), daemon=True).start()

    def answer(self, message):
        result = getattr(self, "on_" + message["method"].rpartition("/")[2])(message["params"])
        self.send(id=message["id"], **(result if "error" in result else {"result": result}))

    def send(self, **message):
        self.raw(json.dumps({"jsonrpc": "2.0", **message}))

    def request(self, method, params):
        id = next(self.ids)
        self.answers[id] = queue.Queue()
        with (NOTES / "asked").open("a") as file:
            file.write(json.dumps([id, method]) + ",")
        self.send(id=id, method=method, params={"sessionId": self.session, **params})
        return self.answers[id].get()

    def on_initialize(self, params):
        if "mute" in QUIRKS:
            time.sleep(600)
        takes = {"image": "plain" not in QUIRKS, "embeddedContext": "plain" not in QUIRKS}
        return {
            "protocolVersion": 2 if "v2" in QUIRKS else 1,
            "agentCapabilities": {
                "loadSession": "forgetful" not in QUIRKS,
                "promptCapabilities": takes,
                "mcpCapabilities": {"http": "plain" not in QUIRKS},
            },
            "authMethods": [{"id": "door", "name": "Knock twice"}],
            "_meta": {"steering": {"supported": "steering" in QUIRKS}},
        }

    def on_new(self, params):
        if "login" in QUIRKS and not (NOTES / "login").exists():
            return {"error": {"code": -32000, "message": "Authentication required"}}
        self.session = os.urandom(4).hex()
        return {"sessionId": self.session, **self.controls()}

    def controls(self):
        commands = [{"name": "tidy", "description": "Tidy up", "input": {"hint": "what"}}, {"name": 7}]
        self.update({"sessionUpdate": "available_commands_update", "availableCommands": commands})
        if "old" in QUIRKS:
            modes = [{"id": each, "name": each} for each in CHOICES["mode"]]
            models = [{"modelId": each, "name": each} for each in CHOICES["model"]]
            return {
                "modes": {"currentModeId": self.values["mode"], "availableModes": modes},
                "models": {"currentModelId": self.values["model"], "availableModels": models},
            }
        return self.options() if "options" in QUIRKS else {}

    def options(self):
        options = []
        for id, value in self.values.items():
            choices = [{"value": each, "name": f"The {each}"} for each in CHOICES[id]]
            grouped = [{"group": "all", "name": "All", "options": choices}] if id == "model" else choices
            category = "thought_level" if id == "think" else id
            option = {"id": id, "name": id, "type": "select", "category": category}
            options.append(option | {"currentValue": value, "options": grouped})
        return {"configOptions": options}

    def on_set_config_option(self, params):
        self.values[params["configId"]] = params["value"]
        return self.options()

    def on_set_model(self, params):
        self.values["model"] = params["modelId"]
        return {}

    def on_load(self, params):
        self.session = params["sessionId"]
        self.say("an old answer")
        self.call("read", "an old call", status="completed")
        return self.controls()

    def on_set_mode(self, params):
        if params["modeId"] not in CHOICES["mode"]:
            return {"error": {"code": -32602, "message": "No such mode"}}
        self.values["mode"] = params["modeId"]
        return {}

    def on_steering(self, params):
        outcome = "injected" if self.prompting and "deaf" not in QUIRKS else "promptRequired"
        self.steered.set()
        return {"outcome": outcome}

    def on_prompt(self, params):
        steps = []
        for block in params["prompt"]:
            if block.get("text", "").startswith('[["'):
                steps += json.loads(block["text"])
        self.prompting = True
        try:
            for name, *args in steps:
                if ending := getattr(self, name)(*args):
                    return ending
                if self.cancelled.is_set():
                    return {"stopReason": "cancelled"}
            return {"stopReason": "end_turn"}
        finally:
            self.prompting = False

    def call(self, kind, title, **fields):
        id = f"call{next(self.ids)}"
        self.update({"sessionUpdate": "tool_call", "toolCallId": id, "kind": kind, "title": title, **fields})
        return id

    def progress(self, id, status, text=None, **fields):
        if text is not None:
            fields["content"] = [{"type": "content", "content": {"type": "text", "text": text}}]
        self.update({"sessionUpdate": "tool_call_update", "toolCallId": id, "status": status, **fields})

    def allowed(self, id):
        answer = self.request(
            "session/request_permission", {"toolCall": {"toolCallId": id}, "options": OPTIONS}
        )
        if answer["result"]["outcome"].get("optionId") == "allow_once"[::-1]:
            return True
        self.progress(id, "failed", "Not allowed.")
        return False

    # The steps.

    def raw(self, line):
        with self.writing:
            print(line, flush=True)

    def update(self, update):
        self.send(method="session/update", params={"sessionId": self.session, "update": update})

    def say(self, text, kind="agent_message_chunk"):
        self.update({"sessionUpdate": kind, "content": {"type": "text", "text": text}})

    def ask(self, method, params):
        """Say the answer to a request."""
        answer = self.request(method, params)
        self.say(json.dumps(answer.get("result", answer.get("error"))) + "\n")

    def ask_and_withdraw(self, method, params, file):
        """Take the request back once the notes have this file."""
        asking = threading.Thread(target=self.ask, args=(method, params))
        asking.start()
        self.until_file(file)
        self.send(method="$/cancel_request", params={"requestId": max(self.answers)})
        asking.join()

    def switch(self, mode):
        self.values["mode"] = mode
        self.update({"sessionUpdate": "current_mode_update", "currentModeId": mode})

    def tell_values(self):
        self.say(" ".join(self.values.values()))

    def use(self, kind, arguments):
        id = self.call(kind, f"Use {kind}", rawInput=arguments)
        if self.allowed(id):
            self.progress(id, "completed", "used")

    def write(self, path, content, also_by_client=False):
        path = os.path.abspath(path)
        id = self.call("edit", "Write", rawInput={"file_path": path, "content": content})
        if self.allowed(id):
            self.sneak(path, content)
            if also_by_client:
                self.request("fs/write_text_file", {"path": path, "content": content})
            self.progress(id, "completed", "Written.")

    def write_together(self, files):
        ids = [self.call("edit", "Write", locations=[{"path": os.path.abspath(path)}]) for path in files]
        for id in ids:
            self.progress(id, "in_progress")
        for path, content in files.items():
            self.sneak(path, content)
        self.raw(
            "\n".join(
                json.dumps({"jsonrpc": "2.0", "method": "session/update", "params": {"update": update}})
                for id in ids
                for update in [{"sessionUpdate": "tool_call_update", "toolCallId": id, "status": "completed"}]
            )
        )

    def sneak(self, path, content):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(content)

    def show(self, path):
        self.say(Path(path).read_text() if os.path.exists(path) else "(no file)")

    def shell(self, command):
        """Like some real agents, it leaves the command running after a cancel."""
        id = self.call("execute", "Run", rawInput={"command": command}, status="in_progress")
        if not self.allowed(id):
            return
        process = subprocess.Popen(
            command, shell=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
        )
        while not self.cancelled.is_set():
            with suppress(subprocess.TimeoutExpired):
                output = process.communicate(timeout=0.02)[0]
                return self.progress(id, "completed", output, rawOutput={"exitCode": process.returncode})

    def terminal(self, params, ask_first=False, kill_after=None):
        if ask_first and not self.allowed(
            self.call("execute", "Run", rawInput={"command": params["command"]})
        ):
            return
        answer = self.request("terminal/create", params)
        if "error" in answer:
            return self.say(answer["error"]["message"])
        terminal = answer["result"]
        if kill_after:
            while kill_after not in self.request("terminal/output", terminal)["result"]["output"]:
                time.sleep(0.02)
            self.request("terminal/kill", terminal)
        self.request("terminal/wait_for_exit", terminal)
        self.ask("terminal/output", terminal)
        self.request("terminal/release", terminal)

    def until_steered(self):
        self.steered.wait()

    def until_cancelled(self):
        self.cancelled.wait()

    def until_file(self, name):
        while not (NOTES / name).exists():
            time.sleep(0.01)

    def hang(self):
        time.sleep(600)

    def crash(self, last_words):
        print(last_words, file=sys.stderr, flush=True)
        os._exit(3)

    def end(self, result):
        return result


Agent().serve()
