// Astro's components, as `astro check` reads them.
const path = require("node:path");
const { createRequire } = require("node:module");
const { diagnostic } = require("./generated.cjs");

// Astro allows a return at the top level and an attribute twice, and a component need not be a module.
const ALLOWED = new Set([1108, 1208, 17001]);

module.exports = ({ ts, info, load, uses, folder }) => {
  const isServer = path.basename(folder) === "language-server";
  const server = isServer ? load : createRequire(load.resolve("@astrojs/language-server/package.json"));
  const core = server("./dist/core/index.js");
  const plugin = core.getAstroLanguagePlugin();
  const asUri = (name) => ({ path: name, fsPath: name });
  if (uses("astro")) {
    const found = server("./dist/utils.js").getAstroInstall([info.project.getCurrentDirectory()]);
    const host = info.languageServiceHost;
    const ownOptions = host.getCompilationSettings.bind(host);
    core.addAstroTypes(typeof found === "string" ? undefined : found, ts, host);
    // It copies the options, which loses the hidden property by which tsserver knows the project's config.
    // Needed by @astrojs/language-server 2.17.3.
    const copiedOptions = host.getCompilationSettings;
    host.getCompilationSettings = () =>
      Object.defineProperty(copiedOptions(), "configFile", { value: ownOptions().configFile, writable: true });
  }

  function decorate(language) {
    const service = info.languageService;
    const { getSyntacticDiagnostics, getSemanticDiagnostics } = service;
    const rootOf = (name) => name.endsWith(".astro") && language.scripts.get(name)?.generated?.root;
    const scripts = new ClientScripts(ts, info, (name) => {
      const root = rootOf(name);
      return root ? plugin.typescript.getExtraServiceScripts(name, root) : [];
    });
    const textOf = (root) => root.snapshot.getText(0, root.snapshot.getLength());
    const matters = (each) => !ALLOWED.has(each.code);

    service.getSyntacticDiagnostics = (name) => {
      const found = getSyntacticDiagnostics(name).filter(matters);
      const root = rootOf(name);
      if (!root) return found;
      const text = textOf(root);
      const lines = ts.createSourceMapSource(name, text);
      const compiled = root.compilerDiagnostics.map(({ position, location, message, text: older, severity }) => {
        const start = position?.start ?? ts.getPositionOfLineAndCharacter(lines, location.line - 1, location.column - 1, true);
        const end = position?.end ?? start + location.length;
        return diagnostic(ts, name, text, { start, end, message: message ?? older, severity, source: "astro" });
      });
      return [...compiled, ...found];
    };
    service.getSemanticDiagnostics = (name) => {
      const found = getSemanticDiagnostics(name);
      const root = rootOf(name);
      return [...found, ...(root ? scripts.diagnostics(name, textOf(root), language) : [])].filter(matters);
    };
  }

  return {
    volar: server("@volar/typescript/lib/quickstart/createLanguageServicePlugin"),
    languagePlugin: {
      getLanguageId: (name) => plugin.getLanguageId(asUri(name)),
      createVirtualCode: (name, ...rest) => plugin.createVirtualCode(asUri(name), ...rest),
      typescript: { ...plugin.typescript, getExtraServiceScripts: undefined },
    },
    decorate,
  };
};

// Each <script> is a module of its own, and tsserver has no room for a module that is not a file.
// So they are checked in a second program, which shares the parsed files of the first.
class ClientScripts {
  constructor(ts, info, scriptsOf) {
    Object.assign(this, { ts, info, scriptsOf });
  }

  diagnostics(name, text, language) {
    return this.scriptsOf(name).flatMap(({ fileName, code }) => {
      const program = this.program();
      const file = program.getSourceFile(fileName);
      const map = language.maps.get(code, language.scripts.get(name));
      return [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)].flatMap((each) => {
        const [range] = map.toSourceRange(each.start, each.start + each.length, true, (data) => data.verification);
        if (!range) return [];
        const place = { file: { fileName: name, text }, start: range[0], length: range[1] - range[0] };
        return [{ ...each, ...place, relatedInformation: undefined }];
      });
    });
  }

  program() {
    const { ts, info } = this;
    const main = info.languageService.getProgram();
    // What only a script imports is not in the first program, so that can stay the same while this must not.
    const isCurrent = ([name, text]) => this.read(name) === text;
    if (this.main === main && [...this.others].every(isCurrent)) return this.second;
    const scripts = main.getSourceFiles().flatMap((file) => this.scriptsOf(file.fileName));
    const texts = new Map(scripts.map(({ fileName, code: { snapshot } }) => [fileName, snapshot.getText(0, snapshot.getLength())]));
    const options = main.getCompilerOptions();
    const host = ts.createCompilerHost(options);
    Object.assign(this, { main, others: new Map() });
    host.getCurrentDirectory = () => main.getCurrentDirectory();
    host.fileExists = (name) => texts.has(name) || info.languageServiceHost.fileExists(name);
    host.getSourceFile = (name, version) => {
      if (main.getSourceFile(name)) return main.getSourceFile(name);
      const text = texts.get(name) ?? this.read(name);
      if (!texts.has(name) && !name.includes("/node_modules/")) this.others.set(name, text);
      return text === undefined ? undefined : ts.createSourceFile(name, text, version);
    };
    const roots = [...main.getRootFileNames().filter((name) => /\.[cm]?[jt]sx?$/.test(name)), ...texts.keys()];
    return (this.second = ts.createProgram(roots, options, host));
  }

  read(name) {
    const open = this.info.project.projectService.getScriptInfo(name);
    const snapshot = open?.isScriptOpen() && open.getSnapshot();
    return snapshot ? snapshot.getText(0, snapshot.getLength()) : this.ts.sys.readFile(name);
  }
}
