import { server } from "./cotillion-http.ts";

export const { lifecycle, callable, worker, hooks, incomingHandler } = server({
  start(_components, context) {
    return { greeting: context.config("greeting") ?? "Hello" };
  },

  fetch(site, request) {
    return new Response(`${site.greeting} from ${new URL(request.url).pathname}\n`);
  },
});
