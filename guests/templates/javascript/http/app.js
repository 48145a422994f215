import { component } from "./cotillion.ts";

export const { lifecycle, callable, worker, hooks } = component({
  start(_components, context) {
    return { greeting: context.config("greeting") ?? "Hello" };
  },

  fetch(site, request) {
    return new Response(`${site.greeting} from ${new URL(request.url).pathname}\n`);
  },
});
