// A multilang bolt that splits lines into words. It needs no library.
const fs = require("node:fs");
const path = require("node:path");
const readline = require("node:readline");

const send = (message) => process.stdout.write(`${JSON.stringify(message)}\nend\n`);

function receive(message) {
  if (message.pidDir) {
    fs.writeFileSync(path.join(message.pidDir, String(process.pid)), "");
    send({ pid: process.pid });
  } else if (message.stream === "__heartbeat") {
    send({ command: "sync" });
  } else {
    for (const word of message.tuple[0].split(/\s+/).filter(Boolean)) {
      send({ command: "emit", tuple: [word], anchors: [message.id], need_task_ids: false });
    }
    send({ command: "ack", id: message.id });
  }
}

let text = "";
readline.createInterface({ input: process.stdin }).on("line", (line) => {
  if (line === "end") {
    receive(JSON.parse(text));
    text = "";
  } else {
    text += line;
  }
});
