// What a reader needs where it shows tsserver generated code in a file's place, and Volar does not do so for it.
// A view has the file's `text`, the `generated` text, and the functions `toSource` and `toGenerated` for offsets.
// Its `respell` turns the renaming of a generated shorthand property into what the file's own syntax needs.

// These take a file and an offset in it.
const AT_A_PLACE = [
  "findReferences", "findRenameLocations", "getDefinitionAndBoundSpan", "getDefinitionAtPosition",
  "getImplementationAtPosition", "getQuickInfoAtPosition", "getReferencesAtPosition", "getRenameInfo",
  "getTypeDefinitionAtPosition", "prepareCallHierarchy", "provideCallHierarchyIncomingCalls",
  "provideCallHierarchyOutgoingCalls",
];
const OF_A_FILE = ["getFileReferences", "getNavigationTree"];
const OF_THE_PROJECT = ["getEditsForFileRename", "getNavigateToItems"];
// Their edits are laid out for the generated text, so a generated file gets none.
const EDITING = ["getApplicableRefactors", "getCodeFixesAtPosition", "organizeImports"];
// A result stands or falls with these, which must mark the same text in both. Other spans only give context.
const EXACT = ["textSpan", "triggerSpan", "selectionSpan", "nameSpan"];

// A component of the type `any`, in TypeScript and in JavaScript.
exports.OPAQUE = 'export default JSON.parse("");';

exports.mapNavigation = (ts, inner, viewOf) => {
  function exactly(view, { start, length }) {
    const at = view.toSource(start);
    const isSame = at !== undefined && view.text.substr(at, length) === view.generated.substr(start, length);
    return isSame ? { start: at, length } : undefined;
  }

  function roughly(view, { start, length }) {
    const [from = 0, to = from] = [start, start + length].map(view.toSource);
    return { start: from, length: Math.max(to - from, 0) };
  }

  // The result with the file's own offsets, or nothing if it is about code that the file does not have.
  function back(result, name, isLenient) {
    if (Array.isArray(result)) {
      return result.map((each) => back(each, name, isLenient)).filter((each) => each !== undefined);
    }
    if (!result || typeof result !== "object") return result;
    const file = result.fileName ?? result.file ?? result.from?.file ?? name;
    const view = file && viewOf(file);
    if ("start" in result && "length" in result) return view ? roughly(view, result) : result;
    const mapped = {};
    for (const [key, value] of Object.entries(result)) {
      if (view && value && (EXACT.includes(key) || (key === "span" && "newText" in result))) {
        // The component itself is declared by generated code alone, so it is at the start of its file.
        mapped[key] = exactly(view, value) ?? (isLenient ? { start: 0, length: 0 } : undefined);
        if (!mapped[key]) return undefined;
      } else {
        mapped[key] = back(value, file, isLenient || key === "definition" || key === "definitions");
      }
    }
    return view && (result.prefixText || result.suffixText) ? view.respell(mapped) : mapped;
  }

  const service = Object.fromEntries(Object.keys(inner).map((key) => [key, inner[key]]));
  for (const method of AT_A_PLACE) {
    service[method] = (name, at, ...rest) => {
      const view = viewOf(name);
      const result = inner[method](name, view ? (view.toGenerated(at) ?? 0) : at, ...rest);
      return back(result, name, /DefinitionAt|Hierarchy/.test(method)) ?? (method === "getRenameInfo"
        ? { canRename: false, localizedErrorMessage: "This cannot be renamed." }
        : undefined);
    };
  }
  for (const method of OF_A_FILE) service[method] = (name) => back(inner[method](name), name, false);
  for (const method of OF_THE_PROJECT) service[method] = (...given) => back(inner[method](...given));
  for (const method of EDITING) {
    service[method] = (file, ...rest) => {
      const result = viewOf(file.fileName ?? file) ? [] : inner[method](file, ...rest);
      return result.filter((each) => !each.changes?.some((change) => viewOf(change.fileName)));
    };
  }
  service.toLineColumnOffset = (name, at) => {
    const view = viewOf(name);
    return view ? ts.getLineAndCharacterOfPosition({ text: view.text }, at) : inner.toLineColumnOffset(name, at);
  };
  return service;
};

// For an import of "a.svelte", TypeScript looks for "a.d.svelte.ts". It is told that the component is that file.
exports.resolveImports = (ts, host, extension, kindOf) => {
  const resolve = host.resolveModuleNameLiterals.bind(host);
  const ending = `.d${extension}.ts`;
  const component = (name) => (name.endsWith(ending) && !host.fileExists(name) ? name.slice(0, -ending.length) + extension : name);
  const files = { ...ts.sys, fileExists: (name) => host.fileExists(component(name)), realpath: (name) => ts.sys.realpath(component(name)) };
  host.resolveModuleNameLiterals = (literals, importer, reference, options, source, ...rest) =>
    resolve(literals, importer, reference, options, source, ...rest).map((usual, index) => {
      const { text } = literals[index];
      if (!text.endsWith(extension) || usual.resolvedModule?.resolvedFileName.endsWith(".d.ts")) return usual;
      const mode = ts.getModeForUsageLocation(source, literals[index], options);
      const found = ts.resolveModuleName(text, importer, options, files, undefined, reference, mode).resolvedModule;
      const name = found && component(found.resolvedFileName);
      if (!name?.endsWith(extension)) return usual;
      const kind = kindOf(name) === ts.ScriptKind.JS && options.allowJs ? ts.Extension.Js : ts.Extension.Ts;
      return { resolvedModule: { ...found, resolvedFileName: name, extension: kind } };
    });
};

// A finding in LSP's terms, as tsserver wants it.
exports.diagnostic = (ts, fileName, text, { start, end, message, code, severity = 1, source }) => ({
  file: { fileName, text },
  start,
  length: Math.max(end - start, 0),
  messageText: message,
  category: [ts.DiagnosticCategory.Error, ts.DiagnosticCategory.Warning][severity - 1] ?? ts.DiagnosticCategory.Suggestion,
  code,
  source,
});
