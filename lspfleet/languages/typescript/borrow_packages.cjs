// Node loads this into tsserver, which then finds the main checkout's node_modules in a worktree that has
// none. A workspace's links to its own packages lead back to the worktree. Nothing is written anywhere.
const fs = require("node:fs");

const [own, mainCheckout] = JSON.parse(process.env.LSPFLEET_BORROW);
const realpath = fs.realpathSync.native;
const exists = fs.existsSync;
const PACKAGE = /^(.*?\/node_modules\/(?:@[^/]+\/)?[^@./][^/]*)(.*)$/;
const targets = new Map();

const isWithin = (path, folder) => path.startsWith(`${folder}/`);

function atHome(real) {
  const isLendersSource = isWithin(real, mainCheckout) && !isWithin(real, own) && !real.includes("/node_modules");
  return isLendersSource ? own + real.slice(mainCheckout.length) : real;
}

function redirected(path) {
  if (typeof path !== "string" || !path.includes("/node_modules") || !isWithin(path, mainCheckout) && !isWithin(path, own)) {
    return path;
  }
  const lent = isWithin(path, own) ? mainCheckout + path.slice(own.length) : path;
  const [, folder, rest] = PACKAGE.exec(lent) ?? [];
  if (!folder) return lent;
  if (!targets.has(folder)) targets.set(folder, exists(folder) ? atHome(realpath(folder)) : folder);
  return targets.get(folder) + rest;
}

if (process.argv[1]?.endsWith("/tsserver.js")) {
  for (const name of ["statSync", "lstatSync", "existsSync", "readFileSync", "readdirSync", "realpathSync"]) {
    const original = fs[name];
    fs[name] = (path, ...rest) => original(redirected(path), ...rest);
  }
  fs.realpathSync.native = (path, ...rest) => realpath(redirected(path), ...rest);
}
