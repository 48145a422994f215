// An import such as "acme:db/sql" is an interface in wit/world.wit, and not a package to bundle.
export default { external: /^(?!node:)[a-z0-9-]+:[a-z0-9-]+\// };
