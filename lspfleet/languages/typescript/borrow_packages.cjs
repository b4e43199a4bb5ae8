// Node loads this into tsserver and ESLint. In a worktree that has no node_modules, they then find the main
// checkout's, and its generated files. A workspace's links to its own packages lead back to the worktree.
// Nothing is written anywhere.
const fs = require("node:fs");
const Module = require("node:module");
const { pathToFileURL } = require("node:url");

const { own, main, generated } = JSON.parse(process.env.LSPFLEET_BORROW);
const realpath = fs.realpathSync.native;
const exists = fs.existsSync;
const readFolder = fs.readdirSync;
const PACKAGE = /^(.*?\/node_modules\/(?:@[^/]+\/)?[^@./][^/]*)(.*)$/;
const targets = new Map();

const isWithin = (path, folder) => path.startsWith(`${folder}/`);
const inMain = (path) => (isWithin(path, own) || path === own ? main + path.slice(own.length) : path);

function atHome(real) {
  const isMainsSource = isWithin(real, main) && !isWithin(real, own) && !real.includes("/node_modules");
  return isMainsSource ? own + real.slice(main.length) : real;
}

// Once the worktree has generated it for itself, that counts.
function isBorrowed(path) {
  return typeof path === "string" && generated.some((each) => isWithin(`${path}/`, each) && !exists(each));
}

function amongPackages(path) {
  if (typeof path !== "string" || !path.includes("/node_modules") || !(isWithin(path, main) || isWithin(path, own))) {
    return path;
  }
  const lent = inMain(path);
  const [, folder, rest] = PACKAGE.exec(lent) ?? [];
  if (!folder) return lent;
  if (!targets.has(folder)) targets.set(folder, exists(folder) ? atHome(realpath(folder)) : folder);
  return targets.get(folder) + rest;
}

const redirected = (path) => (isBorrowed(path) ? inMain(path) : amongPackages(path));

function redirectReading() {
  for (const name of ["statSync", "lstatSync", "existsSync", "readFileSync"]) {
    const original = fs[name];
    fs[name] = (path, ...rest) => original(redirected(path), ...rest);
  }
  fs.readdirSync = (path, ...rest) => {
    const entries = readFolder(redirected(path), ...rest);
    const prefix = `${String(path).replace(/\/$/, "")}/`;
    if (!generated.some((each) => each.startsWith(prefix) && !each.includes("/", prefix.length))) return entries;
    return [...entries, ...readFolder(inMain(path), ...rest).filter((each) => isBorrowed(prefix + (each.name ?? each)))];
  };
  const resolved = (path, ...rest) => (isBorrowed(path) ? path : realpath(amongPackages(path), ...rest));
  fs.realpathSync = Object.assign(resolved, { native: resolved });
}

// Node's own search for modules does not go through `fs`.
function redirectImports() {
  const searchPath = Module._nodeModulePaths;
  Module._nodeModulePaths = (folder) => [...new Set([...searchPath(folder), ...searchPath(inMain(folder))])];
  const [from, to] = [own, main].map((each) => JSON.stringify(pathToFileURL(`${each}/`).href));
  const hook = `export const resolve = (name, context, next) => next(name, context).catch((error) => {
    if (!context.parentURL?.startsWith(${from}) || /^[./]/.test(name)) throw error;
    return next(name, { ...context, parentURL: ${to} + context.parentURL.slice(${from}.length) });
  })`;
  Module.register?.(`data:text/javascript,${encodeURIComponent(hook)}`);
}

const program = require("node:worker_threads").isMainThread ? (process.argv[1] ?? "") : "";
if (/eslint[^/]*$/.test(program)) redirectImports();
if (/(tsserver\.js|eslint[^/]*)$/.test(program)) redirectReading();
