// Runs a program that Plug'n'Play has installed, without Yarn, which would want to write and to download.
// usage: node run.cjs PROGRAM [ARGUMENT...]
const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const { createRequire } = require("node:module");
const path = require("node:path");
const { pathToFileURL } = require("node:url");

function load(map, file) {
  // With this flag, Yarn's patch sends an event before tsserver can, and it crashes. Needed by Yarn 4.
  process.argv = process.argv.filter((each) => each !== "--canUseWatchEvents");
  require(map).setup();
  createRequire(map)(file);
}

function mapAbove(folder) {
  const map = path.join(folder, ".pnp.cjs");
  return fs.existsSync(map) || folder === "/" ? map : mapAbove(path.dirname(folder));
}

// The current folder's workspace comes first, and then the top one.
function scriptOf(api, program) {
  const owners = [api.findPackageLocator(`${process.cwd()}/`), api.topLevel].filter(Boolean);
  for (const [alias, reference] of owners.flatMap((each) => [...api.getPackageInformation(each).packageDependencies])) {
    const folder = reference && api.getPackageInformation(api.getLocator(alias, reference)).packageLocation;
    const manifest = folder && path.join(folder, "package.json");
    const { name = "", bin } = manifest && fs.existsSync(manifest) ? JSON.parse(fs.readFileSync(manifest)) : {};
    const script = typeof bin === "string" ? path.basename(name) === program && bin : bin?.[program];
    if (script) return path.join(folder, script);
  }
  throw new Error(`no package of this workspace has the program ${program}`);
}

function run(program, ...words) {
  const map = mapAbove(process.cwd());
  const api = require(map);
  api.setup();
  const loader = path.join(path.dirname(map), ".pnp.loader.mjs");
  const options = [process.env.NODE_OPTIONS ?? "", "--no-warnings", `--require ${JSON.stringify(map)}`];
  if (fs.existsSync(loader)) options.push(`--experimental-loader ${pathToFileURL(loader)}`);
  const env = { ...process.env, NODE_OPTIONS: options.join(" ") };
  return spawnSync(process.execPath, [scriptOf(api, program), ...words], { stdio: "inherit", env }).status ?? 1;
}

module.exports = { load };
if (require.main === module) process.exitCode = run(...process.argv.slice(2));
