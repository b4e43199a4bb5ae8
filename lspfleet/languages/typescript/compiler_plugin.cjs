// A plugin that adds commands to tsserver, most of them for what compiler.py asks of a program.
const isInstalled = (name) => name.includes("/node_modules/");

module.exports = ({ typescript: ts }) => {
  // For each import of a file, the literal that names the module. An augmentation has one too.
  function resolutions(program, file) {
    const literals = [...file.imports, ...file.moduleAugmentations].filter((each) => ts.isStringLiteralLike(each));
    const found = Object.create(null);
    for (const literal of literals) {
      const mode = ts.getModeForUsageLocation(file, literal, program.getCompilerOptions());
      const target = resolved(program, file, literal.text, mode)?.resolvedFileName;
      (found[literal.text] ??= []).push(...(target ? [program.getSourceFile(target)?.fileName ?? target] : []));
    }
    return found;
  }

  // Needed by TypeScript 4.9 to 5.2, which keep these on the file.
  function resolved(program, file, name, mode) {
    const lookUp = (each) =>
      program.getResolvedModule ? program.getResolvedModule(file, name, each) : file.resolvedModules?.get(name, each);
    // A referenced project's options may give its files another mode.
    const modes = [mode, undefined, ts.ModuleKind.ESNext, ts.ModuleKind.CommonJS];
    const found = modes.map(lookUp).find(Boolean);
    return found && ("resolvedFileName" in found ? found : found.resolvedModule);
  }

  function listing(program) {
    const imports = {};
    for (const file of program.getSourceFiles()) {
      const found = resolutions(program, file);
      if (isInstalled(file.fileName)) {
        for (const name in found) if (name.startsWith(".")) delete found[name];
      }
      if (!isInstalled(file.fileName) || Object.keys(found).length) imports[file.fileName] = found;
    }
    return { files: program.getSourceFiles().map((each) => each.fileName), imports };
  }

  function output(program, name) {
    const file = program.getSourceFile(name);
    if (!file) return { declarations: null };
    let declarations = null;
    const keep = (outputName, text) => outputName.endsWith(".map") || (declarations = text);
    // The last argument forces it, even under noEmit.
    const { diagnostics } = program.emit(file, keep, undefined, true, undefined, true);
    return {
      declarations: diagnostics.length ? null : declarations,
      source: /\.[mc]?[jt]sx?$/.test(name) ? null : file.text,
    };
  }

  const commands = {
    "lspfleet-options": (program) => ({ ...program.getCompilerOptions(), configFile: undefined }),
    "lspfleet-program": listing,
    "lspfleet-outputs": (program, { files }) => ({
      version: ts.versionMajorMinor,
      outputs: files.map((name) => output(program, name)),
    }),
  };

  // What tsserver's own watchers would do some time later. Needed by TypeScript 4.9.5.
  function readDisk(service, files) {
    const isChanged = (name) => service.getScriptInfo(name) && service.host.fileExists(name);
    const { Changed, Deleted } = ts.FileWatcherEventKind;
    for (const info of files.map((name) => service.getScriptInfo(name))) {
      if (info && !info.isScriptOpen()) service.onSourceFileChanged(info, isChanged(info.fileName) ? Changed : Deleted);
    }
    if (!files.every((name) => isChanged(name) && service.getScriptInfo(name).containingProjects.length)) {
      service.reloadProjects();
    }
    return { response: {}, responseRequired: true };
  }

  // The old text of a deleted file is open, and not on disk. Needed by TypeScript 5.4.5.
  function resolveToOpenFiles(project) {
    const isOnDisk = project.fileExists.bind(project);
    project.fileExists = (name) => project.projectService.getScriptInfo(name)?.isScriptOpen() || isOnDisk(name);
  }

  const sessions = new WeakSet();
  function create({ session, project, languageService }) {
    const { projectService } = project;
    resolveToOpenFiles(project);
    if (session && !sessions.has(session)) {
      sessions.add(session);
      session.addProtocolHandler("lspfleet-disk", ({ arguments: given }) => readDisk(projectService, given.files));
      for (const [name, command] of Object.entries(commands)) {
        session.addProtocolHandler(name, ({ arguments: given }) => {
          const asked = projectService.findProject(given.projectFileName);
          if (!asked) throw new Error(`${given.projectFileName} is not loaded`);
          asked.getLanguageService();
          return { response: command(asked.getCurrentProgram(), given), responseRequired: true };
        });
      }
    }
    return languageService;
  }

  return { create };
};
