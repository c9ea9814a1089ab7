"use strict";

const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

// Configs, launch scripts and version pins change the findings in Python files, and have findings of their own.
const languages = ["python", "yaml", "json", "shellscript", "makefile", "pip-requirements"];
const documentSelector = [
  ...languages.map((language) => ({ scheme: "file", language })),
  { scheme: "untitled", language: "python" },
];

let client;
let pending = Promise.resolve();

async function stop() {
  const stopping = client;
  client = undefined;
  // This rejects for a server that never started.
  await stopping?.dispose().catch(() => {});
}

async function start() {
  const command = vscode.workspace.getConfiguration("fsdplint").get("path") || "fsdplint";
  client = new LanguageClient("fsdplint", "fsdplint", { command, args: ["server"] }, { documentSelector });
  try {
    await client.start();
  } catch (error) {
    vscode.window.showErrorMessage(
      `Could not run "${command} server": ${error.message ?? error}. ` +
        "Install fsdplint with its lsp extra, or set fsdplint.path.",
    );
  }
}

function restart() {
  pending = pending.then(stop).then(start);
  return pending;
}

exports.activate = (context) => {
  context.subscriptions.push(
    vscode.commands.registerCommand("fsdplint.restart", restart),
    vscode.workspace.onDidChangeConfiguration((event) => event.affectsConfiguration("fsdplint.path") && restart()),
  );
  return restart();
};

exports.deactivate = () => pending.then(stop);
