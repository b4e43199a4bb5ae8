// The entry of the plugin. `checkers` has the folder of a checker for each extension that is to be read.
const path = require("node:path");
const { createRequire } = require("node:module");
const { OPAQUE, resolveImports } = require("./generated.cjs");

const READERS = { ".vue": "./vue.cjs", ".astro": "./astro.cjs", ".svelte": "./svelte.cjs" };
const DIAGNOSTICS = ["getSyntacticDiagnostics", "getSemanticDiagnostics"];

module.exports = (checkers) => ({ typescript: ts }) => {
  const extensions = Object.keys(READERS).filter((each) => each in checkers);
  const listed = new WeakMap();

  function create(info) {
    if (listed.has(info.project)) return info.languageService; // its config was loaded again
    listed.set(info.project, undefined);
    const readers = new Map();
    const attempt = (extension, step) => {
      try {
        step();
      } catch (error) {
        readers.delete(extension);
        refuse(ts, info, extension, `${checkers[extension]} cannot be used: ${error.message.split("\n")[0]}`);
      }
    };
    for (const extension of extensions) {
      const load = createRequire(path.join(checkers[extension], "package.json"));
      const uses = (name) => isUsed(ts, info.project.getCurrentDirectory(), name, extension);
      attempt(extension, () => {
        readers.set(extension, require(READERS[extension])({ ts, info, load, uses, folder: checkers[extension] }));
      });
    }
    // A language service takes Volar only once, so the frameworks that build on it go in together.
    const onVolar = [...readers].filter(([, reader]) => reader.volar);
    let language;
    const plugins = {
      languagePlugins: onVolar.map(([, reader]) => reader.languagePlugin),
      setup: (made) => (language = made),
    };
    for (const [extension, { volar }] of onVolar) {
      attempt(extension, () => {
        info.languageService = volar.createLanguageServicePlugin(() => plugins)({ typescript: ts }).create(info);
        // Its proxy keeps giving out a method that has been replaced. Needed by @volar/typescript 2.4.31.
        info.languageService = { ...info.languageService };
      });
    }
    for (const [extension, reader] of readers) attempt(extension, () => reader.decorate?.(language));
    // tsserver passes over the deletion of a file whose kind it cannot tell, and keeps it in the program.
    // Needed by TypeScript 5.9.3.
    const host = info.languageServiceHost;
    const kindOf = host.getScriptKind.bind(host);
    host.getScriptKind = (name) => kindOf(name) || (path.extname(name) in checkers ? ts.ScriptKind.TS : undefined);
    return info.languageService;
  }

  // tsserver's own reading of a config passes over components.
  function getExternalFiles(project, updateLevel = 0) {
    if (project.projectKind !== ts.server.ProjectKind.Configured) return [];
    if (updateLevel > 0 || !listed.get(project)) {
      const name = project.getProjectName();
      const config = ts.readJsonConfigFile(name, ts.sys.readFile);
      const kinds = extensions.map((extension) => ({ extension, scriptKind: ts.ScriptKind.Deferred }));
      const { fileNames } = ts.parseJsonSourceFileConfigFileContent(
        config, ts.sys, path.dirname(name), undefined, name, undefined, kinds,
      );
      listed.set(project, fileNames.filter((each) => extensions.includes(path.extname(each))));
    }
    return listed.get(project);
  }

  return { create, getExternalFiles };
};

// A workspace may also have packages without the framework, which must not get its globals and options.
function isUsed(ts, folder, name, extension) {
  const manifest = ts.findConfigFile(folder, ts.sys.fileExists, "package.json");
  const isNamed = manifest && ts.sys.readFile(manifest).includes(`"${name}":`);
  return isNamed || ts.sys.readDirectory(folder, [extension], ["**/node_modules"]).length > 0;
}

// With a broken checker, a component can be imported, but a question about it fails and says why.
function refuse(ts, info, extension, reason) {
  const host = info.languageServiceHost;
  const snapshotOf = host.getScriptSnapshot.bind(host);
  const opaque = ts.ScriptSnapshot.fromString(OPAQUE);
  host.getScriptSnapshot = (name) => snapshotOf(name) && (name.endsWith(extension) ? opaque : snapshotOf(name));
  resolveImports(ts, host, extension, () => ts.ScriptKind.TS);
  for (const method of DIAGNOSTICS) {
    const original = info.languageService[method];
    info.languageService[method] = (name) => {
      if (name.endsWith(extension)) throw Object.assign(new Error(reason), { stack: "" });
      return original(name);
    };
  }
}
