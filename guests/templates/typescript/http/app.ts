import { server } from "./cotillion-http.ts";

interface Site {
  greeting: string;
}

export const { lifecycle, callable, worker, hooks, incomingHandler } = server<Site>({
  start(_components, context) {
    return { greeting: context.config("greeting") ?? "Hello" };
  },

  fetch(site, request) {
    return new Response(`${site.greeting} from ${new URL(request.url).pathname}\n`);
  },
});
