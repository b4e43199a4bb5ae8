# For tests/languages. Each folder is the node_modules of a project that uses one framework, with its checker.
frameworks=.cache/servers/frameworks
npm_install $frameworks/vue typescript@5.9.3 vue@3.5.48 vue-tsc@3.3.14
npm_install $frameworks/svelte typescript@5.9.3 svelte@5.63.0 svelte-check@4.8.2 svelte-language-server@0.18.8 \
    @sveltejs/kit@2.70.4 vite@6.4.1 --legacy-peer-deps
npm_install $frameworks/astro typescript@5.9.3 astro@5.18.2 @astrojs/check@0.9.12
npm_install $frameworks/deno deno@2.9.6
npm_install $frameworks/docker dockerfile-language-server-nodejs@0.15.0
