// Vue's components, as vue-tsc reads them.
module.exports = ({ ts, info, load }) => {
  const core = load("@vue/language-core");
  const { project } = info;
  const { vueOptions } =
    project.projectKind === ts.server.ProjectKind.Configured
      ? core.createParsedCommandLine(ts, ts.sys, project.getProjectName())
      : core.createParsedCommandLineByJson(ts, ts.sys, project.getCurrentDirectory(), {});
  // As those versions do themselves, this puts a file of helper types into node_modules.
  // Needed by vue-tsc 3.0 and 3.1.
  core.writeGlobalTypes?.(vueOptions, ts.sys.writeFile);
  if (core.createGlobalTypesWriter) vueOptions.globalTypesPath = core.createGlobalTypesWriter(vueOptions, ts.sys.writeFile);
  return {
    volar: load("@volar/typescript/lib/quickstart/createLanguageServicePlugin"),
    languagePlugin: core.createVueLanguagePlugin(ts, project.getCompilationSettings(), vueOptions, (name) => name),
  };
};
