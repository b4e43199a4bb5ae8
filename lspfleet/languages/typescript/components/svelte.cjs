// Svelte's components and SvelteKit's routes, as svelte-check reads them. That has no API, so the code comes
// from svelte-language-server, which it is made of.
// Needed by svelte-language-server 0.18.8, whose own answers for a file's importers lag behind a change.
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { OPAQUE, diagnostic, mapNavigation, resolveImports } = require("./generated.cjs");

// SvelteKit gives types to what these export. Svelte's own types would let any import of a component pass.
const REWRITTEN = /\/(?:\+[^/]*|hooks(?:\.\w+)?|params\/[^/]+)\.[jt]s$|\/node_modules\/svelte\/types\/(?:index|ambient)\.d\.ts$/;
// It compiles with no preprocessor, so it cannot judge what only a preprocessor understands.
const OTHER_STYLE = /(<style\b[^>]*\b(?:lang|type)=[^>]*>)([^]*?)(?=<\/style>)/g;

// The attributes {name} and bind:name stand for name={name} and bind:name={name}.
function respell(place, text, snapshot) {
  const { start, length } = place.textSpan;
  const name = text.substr(start, length);
  const node = snapshot.svelteNodeAt(start + 1);
  if ([node?.type, node?.parent?.type].includes("AttributeShorthand")) {
    const affix = place.prefixText ? { prefixText: `${name}={` } : { suffixText: `={${name}` };
    return { ...place, textSpan: { start: start - 1, length: length + 1 }, ...affix };
  }
  if (!/\s(?:bind|let):$/.test(text.slice(Math.max(start - 6, 0), start))) return place;
  return { ...place, ...(place.prefixText ? { prefixText: `${name}={`, suffixText: "}" } : { suffixText: `={${name}}` }) };
}

module.exports = ({ ts, info, load, uses }) => {
  const { Document } = load("./dist/src/lib/documents");
  const { DocumentSnapshot } = load("./dist/src/plugins/typescript/DocumentSnapshot");
  const { mapAndFilterDiagnostics } = load("./dist/src/plugins/typescript/features/DiagnosticsProvider");
  const { getPackageInfo, importSvelte } = load("./dist/src/importPackage");
  load("./dist/src/logger").Logger.setLogErrorsOnly(true); // standard output is tsserver's channel
  if (!mapAndFilterDiagnostics) throw new Error("it is too old");

  const host = info.languageServiceHost;
  const home = info.project.getCurrentDirectory();
  const isSvelte = uses("svelte") || uses("@sveltejs/kit");
  const sourceOf = host.getScriptSnapshot.bind(host);
  const views = new Map();

  function generate(name, text) {
    if (!name.endsWith(".svelte")) {
      return { snapshot: DocumentSnapshot.fromNonSvelteFilePath(name, { ...ts.sys, readFile: () => text }) };
    }
    const document = new Document(pathToFileURL(name).href, text, true);
    const { parse, VERSION: version } = importSvelte(name);
    const options = { parse, version, transformOnTemplateError: false, typingsNamespace: "svelteHTML" };
    return { document, snapshot: DocumentSnapshot.fromDocument(document, options) };
  }

  // The file as tsserver is shown it, or nothing if that is its own text.
  function viewOf(name) {
    if (!(name.endsWith(".svelte") || (isSvelte && REWRITTEN.test(name)))) return undefined;
    const source = sourceOf(name);
    if (!source) return undefined;
    const text = source.getText(0, source.getLength());
    if (views.get(name)?.text !== text) {
      const { document, snapshot } = generate(name, text);
      const lines = document ?? new Document(pathToFileURL(name).href, text, true);
      const offset = (within, position) => (position.line < 0 ? undefined : within.offsetAt(position));
      // A component that cannot be parsed has that one error, and its users have none on its account.
      const generated = snapshot.getFullText() + (snapshot.parserError ? `\n;${OPAQUE}` : "");
      views.set(name, {
        text,
        generated,
        document,
        snapshot,
        shown: ts.ScriptSnapshot.fromString(generated),
        respell: (place) => (document ? respell(place, text, snapshot) : place),
        toSource: (at) => offset(lines, snapshot.getOriginalPosition(snapshot.positionAt(at))),
        toGenerated: (at) => offset(snapshot, snapshot.getGeneratedPosition(lines.positionAt(at))),
      });
    }
    return views.get(name);
  }

  function compilerFindings(name, { text, document }) {
    if (document.getLanguageAttribute("template")) return [];
    const compiler = importSvelte(name);
    const language = document.getLanguageAttribute("script");
    if (language && !(language === "ts" && parseInt(compiler.VERSION) >= 5)) return [];
    const plain = text.replace(OTHER_STYLE, (_, tag, style) => tag + style.replace(/[^\r\n]/g, " "));
    const offset = (place) => (place ? document.offsetAt({ line: place.line - 1, character: place.column }) : 0);
    const convert = ({ start, end, message, code }, severity) =>
      diagnostic(ts, name, text, { start: offset(start), end: offset(end ?? start), message, code, severity, source: "svelte" });
    try {
      // The project's config may have turned on what is experimental.
      const experimental = /^5\.(?:3[6-9]|[4-9]\d|\d{3})|^[6-9]/.test(compiler.VERSION) && { experimental: { async: true } };
      const { warnings } = compiler.compile(plain, { filename: name, generate: false, dev: true, ...experimental });
      return warnings.map((each) => convert(each, 2));
    } catch (error) {
      if (!error.code) throw error;
      return error.code === "typescript_invalid_feature" ? [] : [convert(error, 1)];
    }
  }

  function decorate() {
    const [fileNames, kindOf] = [host.getScriptFileNames.bind(host), host.getScriptKind.bind(host)];
    const svelte = getPackageInfo("svelte", home);
    const helpers = path.dirname(load.resolve("svelte2tsx"));
    const { internalHelpers } = load("svelte2tsx");
    const shims = internalHelpers.get_global_types(ts.sys, svelte.version.major === 3, svelte.path, helpers);
    // They take long to load, and tsserver makes a new program for each file that no config includes.
    const isConfigured = info.project.projectKind === ts.server.ProjectKind.Configured;
    host.getScriptFileNames = () => {
      const names = fileNames();
      const isWanted = (isSvelte && isConfigured) || names.some((name) => name.endsWith(".svelte"));
      return isWanted ? [...names, ...shims] : names;
    };
    host.getScriptSnapshot = (name) => viewOf(name)?.shown ?? sourceOf(name);
    host.getScriptKind = (name) =>
      name.endsWith(".svelte") ? (viewOf(name)?.snapshot.scriptKind ?? ts.ScriptKind.TS) : kindOf(name);
    resolveImports(ts, host, ".svelte", host.getScriptKind);

    const inner = info.languageService;
    const service = (info.languageService = mapNavigation(ts, inner, viewOf));
    const convert = (name, { text, document }, { range, ...rest }) =>
      diagnostic(ts, name, text, { ...rest, start: document.offsetAt(range.start), end: document.offsetAt(range.end) });
    const mapped = (name, found) => {
      const view = viewOf(name);
      if (!view) return found;
      if (view.document) {
        const kept = view.snapshot.parserError ? [] : mapAndFilterDiagnostics([...found], view.document, view.snapshot, inner);
        return kept.map((each) => convert(name, view, each));
      }
      return found.map((each) => {
        const [start, end] = [each.start, each.start + each.length].map(view.toSource);
        const place = { file: { fileName: name, text: view.text }, start, length: Math.max(end - start, 0) };
        return { ...each, ...place, relatedInformation: undefined };
      });
    };
    service.getSemanticDiagnostics = (name) => mapped(name, inner.getSemanticDiagnostics(name));
    service.getSyntacticDiagnostics = (name) => {
      const found = mapped(name, inner.getSyntacticDiagnostics(name));
      const view = viewOf(name);
      if (!view?.document) return found;
      view.compiled ??= compilerFindings(name, view);
      const { parserError } = view.snapshot;
      const isTold = view.compiled.some((each) => each.category === ts.DiagnosticCategory.Error);
      return [...view.compiled, ...found, ...(parserError && !isTold ? [convert(name, view, parserError)] : [])];
    };
  }

  return { decorate };
};
