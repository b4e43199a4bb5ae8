# Package managers that are asked about a project, or whose installs have a layout of their own.
pip_install .cache/servers/managers/python poetry==2.5.4 pipenv==2026.14.2 hatch==1.18.2
npm_install .cache/servers/managers/node @yarnpkg/cli-dist@4.19.0
[ -e /usr/share/java/lombok.jar ] || apt_install liblombok-java
