"""A scripted language server, run as a real process: `mock_server.py RECORDS_FOLDER OPTIONS_JSON`.

It checks a toy language, line by line:

    ERROR text     an error            def NAME      defines a name for the whole project
    WARN text      a warning           use NAME      an error unless some file defines the name
    HOLD gate      the answer waits until the file RECORDS_FOLDER/gate exists
    ONCE gate      an error, unless that file exists; it creates the file
    CRASH gate     the server dies, unless that file exists; it creates the file first
    )(            a syntax error      LATE text     an error that only its second stage finds
    MUTE x        nothing from this line on is checked

Like real servers, it reads the disk once, and then only learns of changes that it is told about.
"""

import fcntl
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from urllib.parse import unquote

RECORDS = sys.argv[1]
OPTIONS = {
    # pull, late-pull, push, unversioned, silent, error or malformed
    "diagnostics": "pull",
    # Departures from the plain way. Any of:
    #   staged        it publishes twice, and LATE only the second time
    #   erratic       the same, but only for a text that has LATE
    #   terse         it publishes only a list that differs from the last
    #   stray         it publishes an empty list before it begins
    #   overlooks     it publishes nothing for the first text that has OVERLOOKED and a tracer
    #   on-save       it publishes only on didSave
    #   also-pushes   it answers pulls, but LATE comes only in a publication
    #   providers     LATE comes from a second provider of pulls, and a third is for other files
    #   reads-disk    it takes other files from the disk
    #   keeps-traced  it takes other files as they last were with a tracer
    #   sees-late     it sees a change to another file after half a second
    #   throws        it logs an error and finds nothing, if a text has THROW
    #   no-null       it finds nothing after a configuration of null
    #   blind         it finds nothing
    #   declines      it cancels each pull, and says not to ask again
    "quirks": [],
    # Notifications to send once it is initialized, as pairs of method and parameters.
    "says": [],
    # Seconds before each answer or publication.
    "delay": 0,
    # Seconds of work on the processor before each answer or publication.
    "spin": 0,
    # Gates that hold up the answers to initialize and to shutdown.
    "start_gate": None,
    "stop_gate": None,
    # Exit with this code before reading anything.
    "exit": None,
    # Write this in place of the answer to initialize.
    "garbage": None,
    # Ignore SIGTERM, `exit` and the end of input.
    "stubborn": False,
    # The same, but only in roots of these names.
    "stubborn_in": [],
    # Any of plain, setsid and growing. All ignore SIGTERM.
    "children": [],
    # Megabytes to hold.
    "ballast": 0,
    # Requests of its own, which must be answered before it answers any.
    "asks": [],
    # Methods whose first request gets no answer.
    "drops": [],
    # Names of files about which no request is answered.
    "mute": [],
    # Fixed results by method.
    "results": {},
    "capabilities": {},
    # Be a linter: take only `LINT text` for an error, and do not count as a server.
    "lints": False,
    # Record every message, not only the start.
    "record": True,
} | json.loads(sys.argv[2])

PROVIDERS = {"second": "**/*.{mock,moc}", "other": "**/*.other"}
CHILD = """
import os, signal, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if sys.argv[1] == "setsid":
    os.setsid()
print(flush=True)
hoard = []
while True:
    if sys.argv[1] == "growing" and len(hoard) < 100:
        hoard.append(b"x" * 10 * 2**20)
    time.sleep(0.05)
"""

writing = threading.Lock()
QUIRKS = set(OPTIONS["quirks"])
disk, buffers, published, earlier, traced = {}, {}, {}, {}, {}
unanswered = set()
all_answered = threading.Event()
root = os.getcwd()


def record(event, **fields):
    with open(f"{RECORDS}/records.jsonl", "ab", buffering=0) as file:
        file.write(json.dumps({"event": event, "pid": os.getpid(), "root": root, **fields}).encode() + b"\n")


def count_siblings():
    """Each live mock holds a lock, which the kernel drops when it dies."""
    os.makedirs(folder := f"{RECORDS}/alive", exist_ok=True)
    with open(f"{RECORDS}/counting", "w") as counting:
        fcntl.flock(counting, fcntl.LOCK_EX)
        siblings = 0
        for name in os.listdir(folder):
            with open(f"{folder}/{name}") as other:
                try:
                    fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    os.unlink(other.name)
                except BlockingIOError:
                    siblings += 1
        fcntl.flock(os.open(f"{folder}/{os.getpid()}", os.O_CREAT), fcntl.LOCK_EX)
    return siblings


def wait_for(gate):
    while gate and not os.path.exists(f"{RECORDS}/{gate}"):
        time.sleep(0.005)


def send(**message):
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    with writing:
        sys.stdout.buffer.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        sys.stdout.buffer.flush()


def load(path):
    disk.pop(path, None)
    if path.endswith(".mock") and os.path.isfile(path):
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            disk[path] = file.read()


def load_all(top):
    for folder, _, names in os.walk(top):
        for name in names:
            load(os.path.join(folder, name))


def path_of(uri):
    return unquote(uri.removeprefix("file://"))


def files_seen_from(path):
    others = disk | buffers
    if "reads-disk" in QUIRKS:
        for each in list(others):
            load(each)
        others = dict(disk)
    if "sees-late" in QUIRKS:
        others |= {each: text for each, (text, until) in earlier.items() if time.monotonic() < until}
    return others | ({path: buffers[path]} if path in buffers else {})


def diagnose(text, files, *, late=True):
    items, defined = [], None
    for number, line in enumerate(re.split(r"\r\n|\r|\n", "" if "blind" in QUIRKS else text)):
        if OPTIONS["lints"]:
            line = line.replace("LINT", "ERROR") if "LINT" in line or ")(" in line else ""
        line = line.replace(")(", "ERROR syntax #")
        if not (found := re.search(r"\b(ERROR|WARN|use|HOLD|CRASH|ONCE|LATE|MUTE) ([^#]*[^#\s])", line)):
            continue
        word, rest = found.groups()
        if word == "MUTE":
            break
        if word == "HOLD":
            record("holding", gate=rest)
            wait_for(rest)
        elif word in ("CRASH", "ONCE") and not os.path.exists(f"{RECORDS}/{rest}"):
            os.close(os.open(f"{RECORDS}/{rest}", os.O_CREAT))
            if word == "CRASH":
                os.kill(os.getpid(), signal.SIGKILL)
            word = "ERROR"
        elif word == "use" and defined is None:
            defined = {name for each in files.values() for name in re.findall(r"\bdef (\w+)", each)}
        if word in ("ERROR", "WARN", "LATE" if late else "") or (word == "use" and rest not in defined):
            start, end = (len(line[:index].encode("utf-16-le")) // 2 for index in found.span())
            span = {"start": {"line": number, "character": start}, "end": {"line": number, "character": end}}
            message = f"{rest} is not defined" if word == "use" else rest.replace("\\n", "\n")
            items.append({"range": span, "severity": 2 if word == "WARN" else 1, "message": message})
            items[-1] |= {"source": "second"} if word == "LATE" else {}
    return items


def later(text, job):
    """In a thread if it may take time, so that other messages are still read."""
    if OPTIONS["delay"] or OPTIONS["spin"] or OPTIONS["asks"] or "HOLD" in text:

        def slowly():
            all_answered.wait()
            time.sleep(OPTIONS["delay"])
            end = time.monotonic() + OPTIONS["spin"]
            while time.monotonic() < end:
                pass
            job()

        threading.Thread(target=slowly, daemon=True).start()
    else:
        job()


def publish(document, *, saved=False):
    pushes = OPTIONS["diagnostics"] in ("push", "unversioned") or "also-pushes" in QUIRKS
    if not pushes or ("on-save" in QUIRKS and not saved):
        return
    path, params = path_of(document["uri"]), {"uri": document["uri"]}
    text, files = buffers[path], files_seen_from(path)
    if "keeps-traced" in QUIRKS:
        files = files | traced | {path: text}
        if "Lspfleet" in text:
            traced[path] = text
    if "overlooks" in QUIRKS and "OVERLOOKED" in text and "Lspfleet" in text:
        QUIRKS.remove("overlooks")
        return
    if OPTIONS["diagnostics"] != "unversioned":
        params["version"] = document["version"]

    def say(items):
        if "also-pushes" in QUIRKS:
            items = [each for each in items if "source" in each]
        if "terse" not in QUIRKS or published.get(path, []) != items:
            published[path] = items
            send(method="textDocument/publishDiagnostics", params=params | {"diagnostics": items})

    def stages():
        if "stray" in QUIRKS:
            say([])
            time.sleep(0.05)
        if "staged" in QUIRKS or ("erratic" in QUIRKS and "LATE" in text):
            say(diagnose(text, files, late=False))
            time.sleep(0.05)
        say(diagnose(text, files))

    later(text, stages)


def initialize(number, params):
    wait_for(OPTIONS["start_gate"])
    if OPTIONS["garbage"]:
        os.write(1, OPTIONS["garbage"].encode())
        return
    if params.get("rootUri"):
        load_all(root)
    capabilities = {"textDocumentSync": 1}
    if OPTIONS["diagnostics"] in ("pull", "silent", "error", "malformed"):
        capabilities["diagnosticProvider"] = {"interFileDependencies": True}
    about = {"name": "mock", "version": os.environ.get("MOCK_VERSION")}
    send(id=number, result={"capabilities": capabilities | OPTIONS["capabilities"], "serverInfo": about})


def answer_pull(number, params):
    path = path_of(params["textDocument"]["uri"])
    text, files, provider = buffers.get(path, ""), files_seen_from(path), params.get("identifier")
    if "throws" in QUIRKS and "THROW" in text:
        send(method="window/logMessage", params={"type": 1, "message": "it fell over\n  at line 1"})
        text = ""
    if provider == "other":
        text = "ERROR from the wrong provider"
    late = provider == "second" or not QUIRKS & {"providers", "also-pushes"}
    if params.get("previousResultId") == "1":
        send(id=number, result={"kind": "unchanged", "resultId": "1"})
    else:
        full = {"kind": "full", "resultId": "1"}
        later(text, lambda: send(id=number, result=full | {"items": diagnose(text, files, late=late)}))


def answer(number, method, params):
    if os.path.basename(params.get("textDocument", {}).get("uri", "")) in OPTIONS["mute"]:
        pass
    elif method in OPTIONS["drops"]:
        OPTIONS["drops"].remove(method)
    elif method in OPTIONS["results"]:
        send(id=number, result=OPTIONS["results"][method])
    elif method == "initialize":
        initialize(number, params)
    elif method == "shutdown":
        wait_for(OPTIONS["stop_gate"])
        send(id=number, result=None)
    elif method == "mock/buffers":
        send(id=number, result={"pid": os.getpid(), "buffers": buffers})
    elif method != "textDocument/diagnostic":
        send(id=number, error={"code": -32601, "message": f"no {method}"})
    elif OPTIONS["diagnostics"] == "error":
        send(id=number, error={"code": -32603, "message": "the checker fell over"})
    elif OPTIONS["diagnostics"] == "malformed":
        send(id=number, result={"kind": "full", "items": [{"message": "where?"}]})
    elif "declines" in QUIRKS:
        send(id=number, error={"code": -32802, "message": "not now", "data": {"retriggerRequest": False}})
    elif OPTIONS["diagnostics"] != "silent":
        answer_pull(number, params)


def hear(method, params):
    document = params.get("textDocument", {})
    if method == "initialized":
        unanswered.update(OPTIONS["asks"])
        for ask in OPTIONS["asks"]:
            send(id=ask, method=ask, params={"items": [{"section": "mock"}], "registrations": [], "token": 1})
        if not unanswered:
            all_answered.set()
        for said, told in OPTIONS["says"]:
            send(method=said, params=told)
        if OPTIONS["diagnostics"] == "late-pull":
            registrations = [{"id": "pull", "method": "textDocument/diagnostic"}]
            for name, pattern in PROVIDERS.items() if "providers" in QUIRKS else ():
                options = {"identifier": name, "documentSelector": [{"pattern": pattern}]}
                registrations.append({**registrations[0], "id": name, "registerOptions": options})
            send(id="register", method="client/registerCapability", params={"registrations": registrations})
    elif method == "textDocument/didOpen":
        buffers[path_of(document["uri"])] = document["text"]
        publish(document)
    elif method == "textDocument/didChange":
        path = path_of(document["uri"])
        earlier[path] = buffers[path], time.monotonic() + 0.5
        buffers[path] = params["contentChanges"][-1]["text"]
        publish(document)
    elif method == "textDocument/didSave" and "on-save" in QUIRKS:
        publish(document, saved=True)
    elif method == "textDocument/didClose":
        del buffers[path_of(document["uri"])]
        if OPTIONS["diagnostics"] in ("push", "unversioned"):
            send(method="textDocument/publishDiagnostics", params={"uri": document["uri"], "diagnostics": []})
    elif method == "workspace/didChangeWatchedFiles":
        for change in params["changes"]:
            load(path_of(change["uri"]))
    elif method == "workspace/didChangeWorkspaceFolders":
        for folder in params["event"]["added"]:
            load_all(path_of(folder["uri"]))
    elif method == "exit" and not OPTIONS["stubborn"]:
        os._exit(0)


def spawn_child(kind):
    child = subprocess.Popen(
        [sys.executable, "-S", "-c", CHILD, kind], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    )
    child.stdout.readline()
    return child.pid


def main():
    OPTIONS["stubborn"] |= os.path.basename(root) in OPTIONS["stubborn_in"]
    if OPTIONS["stubborn"]:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    OPTIONS["ballast"] = b"x" * OPTIONS["ballast"] * 2**20
    children = list(map(spawn_child, OPTIONS["children"]))
    env = {name: value for name, value in os.environ.items() if name.startswith("MOCK_")}
    if not OPTIONS["lints"]:
        record("start", siblings=count_siblings(), children=children, parent=os.getppid(), env=env)
    if OPTIONS["exit"] is not None:
        print("first words\nthe licence has expired", file=sys.stderr)
        sys.exit(OPTIONS["exit"])
    while header := sys.stdin.buffer.readline():
        while sys.stdin.buffer.readline().strip():
            pass
        message = json.loads(sys.stdin.buffer.read(int(header.partition(b":")[2])))
        if OPTIONS["record"]:
            record(message.get("method", "response"), message=message)
        if "method" not in message:
            if "no-null" in QUIRKS and message.get("result") == [None]:
                QUIRKS.add("blind")
            unanswered.discard(message["id"])
            if not unanswered:
                all_answered.set()
        elif "id" in message:
            answer(message["id"], message["method"], message.get("params") or {})
        else:
            hear(message["method"], message.get("params") or {})
    while OPTIONS["stubborn"]:
        time.sleep(1)
    os._exit(0)


main()
