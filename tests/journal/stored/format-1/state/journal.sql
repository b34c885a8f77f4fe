BEGIN TRANSACTION;
CREATE TABLE wf_attempts (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	run_id TEXT NOT NULL,
	step TEXT NOT NULL,
	item INTEGER,
	number INTEGER NOT NULL,
	time DOUBLE NOT NULL,
	duration_s DOUBLE NOT NULL,
	question TEXT,
	sample INTEGER NOT NULL,
	source BIGINT,
	failure TEXT,
	calls INTEGER NOT NULL,
	input_tokens BIGINT NOT NULL,
	output_tokens BIGINT NOT NULL,
	cost_usd DOUBLE,
	answer TEXT,
	detail TEXT
);
INSERT INTO "wf_attempts" VALUES(1,'04751609-93bd-4704-b0ed-039458af56f3','tickets',NULL,1,1.79819280019513463974e+09,4.88758087158203125e-05,'35320012ac2616bfe9183f9dc86f26e5',0,NULL,NULL,0,0,0,NULL,'{"reply":null,"output":[{"id":"007","text":"The café charged me twice"},{"id":"008","text":"Logins are failing"}]}','{"prompt":null,"context":{},"invocation":null}');
INSERT INTO "wf_attempts" VALUES(2,'04751609-93bd-4704-b0ed-039458af56f3','label',0,1,1.79819280022680211064e+09,1.73818349838256835937e-01,'660d1227c6cb34b97d8e5169538d8994',0,NULL,NULL,1,20,5,3.0e-05,'{"reply":"{\"team\": \"billing\"}","output":{"team":"billing"}}','{"prompt":"Which team? The café charged me twice","context":{"item":{"id":"007","text":"The café charged me twice"},"index":0},"invocation":{"finish_reason":"stop","provider":"main"}}');
INSERT INTO "wf_attempts" VALUES(3,'04751609-93bd-4704-b0ed-039458af56f3','label',1,1,1.79819280039409947393e+09,8.8069438934326171875e-03,'504c4d9ef80a7daee15673e011d4853b',0,NULL,'BadReply',1,20,5,3.0e-05,'{"reply":"no idea","output":null,"error":"The reply holds no JSON.","will_retry":true}','{"prompt":"Which team? Logins are failing","context":{"item":{"id":"008","text":"Logins are failing"},"index":1},"invocation":{"finish_reason":"stop","provider":"main"}}');
INSERT INTO "wf_attempts" VALUES(4,'04751609-93bd-4704-b0ed-039458af56f3','label',1,2,1.79819280040381622312e+09,2.22492218017578125e-03,'504c4d9ef80a7daee15673e011d4853b',0,NULL,NULL,1,20,5,3.0e-05,'{"reply":"{\"team\": \"bug\"}","output":{"team":"bug"}}','{"prompt":"[user]\nWhich team? Logins are failing\n\n[assistant]\nno idea\n\n[user]\nThat reply cannot be used: The reply holds no JSON.\nAnswer again. Reply with JSON alone, fitting this JSON Schema:\n{\"type\":\"object\",\"properties\":{\"team\":{\"type\":\"string\",\"enum\":[\"billing\",\"bug\"]}},\"required\":[\"team\"],\"additionalProperties\":false}","context":{"item":{"id":"008","text":"Logins are failing"},"index":1},"invocation":{"finish_reason":"stop","provider":"main"}}');
INSERT INTO "wf_attempts" VALUES(5,'04751609-93bd-4704-b0ed-039458af56f3','keep',NULL,1,1.79819280044628715519e+09,1.19798183441162109375e-02,'31032c02206085127ca624e63055f01f',0,NULL,NULL,0,0,0,NULL,'{"reply":null,"output":[{"id":"007","text":"The café charged me twice","team":"billing"},{"id":"008","text":"Logins are failing","team":"bug"}]}','{"prompt":null,"context":{},"invocation":null}');
INSERT INTO "wf_attempts" VALUES(6,'04751609-93bd-4704-b0ed-039458af56f3','note',NULL,1,1.79819280049291157727e+09,2.8166294097900390625e-02,'dd4839d4e087c84dcf1591e0eb3b2bd9',0,NULL,NULL,0,0,0,NULL,'{"reply":"done\n","output":"done","files":{"note":".wf/runs/04751609-93bd-4704-b0ed-039458af56f3/files/note/note/note.txt"}}','{"prompt":null,"context":{},"invocation":{"command":["/bin/sh","-c","echo once >> \"$WF_PROJECT/ran.txt\"; echo noted > note.txt; echo done"],"folder":"/srv/project/.wf/runs/04751609-93bd-4704-b0ed-039458af56f3/workspace","sandbox":false,"exit_status":0,"stdout":"done\n","stderr":"","duration_s":0.025}}');
CREATE TABLE wf_budgets (
	run_id TEXT NOT NULL,
	scope TEXT NOT NULL,
	calls BIGINT NOT NULL,
	tokens BIGINT NOT NULL,
	usd DOUBLE NOT NULL,
	PRIMARY KEY (run_id, scope)
);
INSERT INTO "wf_budgets" VALUES('04751609-93bd-4704-b0ed-039458af56f3','',3,75,9.0e-05);
CREATE TABLE wf_events (
	id INTEGER NOT NULL,
	run_id TEXT NOT NULL,
	event TEXT NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "wf_events" VALUES(1,'04751609-93bd-4704-b0ed-039458af56f3','{"event":"pipeline:start","run_id":"04751609-93bd-4704-b0ed-039458af56f3","pipeline":"main","total_steps":6,"time":"2026-12-25T10:00:00.186+00:00","resumed":false}');
INSERT INTO "wf_events" VALUES(2,'04751609-93bd-4704-b0ed-039458af56f3','{"event":"pipeline:step:start","run_id":"04751609-93bd-4704-b0ed-039458af56f3","pipeline":"main","step":"tickets","name":"tickets","index":0,"total_steps":6,"time":"2026-12-25T10:00:00.188+00:00"}');
INSERT INTO "wf_events" VALUES(3,'04751609-93bd-4704-b0ed-039458af56f3','{"event":"pipeline:step:complete","run_id":"04751609-93bd-4704-b0ed-039458af56f3","pipeline":"main","step":"tickets","name":"tickets","index":0,"total_steps":6,"time":"2026-12-25T10:00:00.215+00:00","success":true,"duration_s":0.015}');
INSERT INTO "wf_events" VALUES(4,'04751609-93bd-4704-b0ed-039458af56f3','{"event":"pipeline:step:start","run_id":"04751609-93bd-4704-b0ed-039458af56f3","pipeline":"main","step":"label","name":"label","index":1,"total_steps":6,"time":"2026-12-25T10:00:00.216+00:00"}');
INSERT INTO "wf_events" VALUES(5,'04751609-93bd-4704-b0ed-039458af56f3','{"event":"pipeline:step:complete","run_id":"04751609-93bd-4704-b0ed-039458af56f3","pipeline":"main","step":"label","name":"label","index":1,"total_steps":6,"time":"2026-12-25T10:00:00.440+00:00","success":true,"duration_s":0.199}');
INSERT INTO "wf_events" VALUES(6,'04751609-93bd-4704-b0ed-039458af56f3','{"event":"pipeline:step:start","run_id":"04751609-93bd-4704-b0ed-039458af56f3","pipeline":"main","step":"keep","name":"keep","index":2,"total_steps":6,"time":"2026-12-25T10:00:00.441+00:00"}');
INSERT INTO "wf_events" VALUES(7,'04751609-93bd-4704-b0ed-039458af56f3','{"event":"pipeline:step:complete","run_id":"04751609-93bd-4704-b0ed-039458af56f3","pipeline":"main","step":"keep","name":"keep","index":2,"total_steps":6,"time":"2026-12-25T10:00:00.480+00:00","success":true,"duration_s":0.027}');
INSERT INTO "wf_events" VALUES(8,'04751609-93bd-4704-b0ed-039458af56f3','{"event":"pipeline:step:start","run_id":"04751609-93bd-4704-b0ed-039458af56f3","pipeline":"main","step":"note","name":"note","index":3,"total_steps":6,"time":"2026-12-25T10:00:00.481+00:00"}');
INSERT INTO "wf_events" VALUES(9,'04751609-93bd-4704-b0ed-039458af56f3','{"event":"pipeline:step:complete","run_id":"04751609-93bd-4704-b0ed-039458af56f3","pipeline":"main","step":"note","name":"note","index":3,"total_steps":6,"time":"2026-12-25T10:00:00.538+00:00","success":true,"duration_s":0.048}');
INSERT INTO "wf_events" VALUES(10,'04751609-93bd-4704-b0ed-039458af56f3','{"event":"pipeline:step:wait","run_id":"04751609-93bd-4704-b0ed-039458af56f3","pipeline":"main","step":"gate","name":"gate","index":4,"total_steps":6,"time":"2026-12-25T10:00:00.539+00:00","question":"Send them?"}');
INSERT INTO "wf_events" VALUES(11,'04751609-93bd-4704-b0ed-039458af56f3','{"event":"pipeline:complete","run_id":"04751609-93bd-4704-b0ed-039458af56f3","pipeline":"main","total_steps":6,"time":"2026-12-25T10:00:00.539+00:00","status":"waiting","success":false,"duration_s":0.364}');
CREATE TABLE wf_formats (
	name TEXT NOT NULL,
	version INTEGER NOT NULL,
	PRIMARY KEY (name)
);
INSERT INTO "wf_formats" VALUES('journal',1);
CREATE TABLE wf_legs (
	dagster_run_id TEXT NOT NULL,
	run_id TEXT NOT NULL,
	ended DOUBLE,
	PRIMARY KEY (dagster_run_id)
);
INSERT INTO "wf_legs" VALUES('04751609-93bd-4704-b0ed-039458af56f3','04751609-93bd-4704-b0ed-039458af56f3',1.79819280054119014743e+09);
CREATE TABLE wf_runs (
	id TEXT NOT NULL,
	pipeline TEXT NOT NULL,
	status TEXT NOT NULL,
	preview BOOLEAN NOT NULL,
	started DOUBLE NOT NULL,
	duration_s DOUBLE NOT NULL,
	record TEXT NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "wf_runs" VALUES('04751609-93bd-4704-b0ed-039458af56f3','main','waiting',0,1.79819280017589807514e+09,3.63971233367919921875e-01,'{"id":"04751609-93bd-4704-b0ed-039458af56f3","pipeline":"main","started":1798192800.175898,"status":"waiting","preview":false,"leg":1,"dagster_run_id":"04751609-93bd-4704-b0ed-039458af56f3","leg_started":1798192800.175964,"duration_s":0.3639712333679199,"timeout_used_s":0.3639712333679199,"options":{"inputs":{"greeting":"hi"},"preview":false,"fresh":false,"limit":null,"continue_on_error":false},"store":null,"operation":null,"outline":{"tickets":{"name":"tickets","description":null,"contact":null,"metadata":{},"kind":"template","after":[],"inside":null},"label":{"name":"label","description":null,"contact":null,"metadata":{},"kind":"prompt","after":["tickets"],"inside":null},"keep":{"name":"keep","description":null,"contact":null,"metadata":{},"kind":"store","after":["label"],"inside":null},"note":{"name":"note","description":null,"contact":null,"metadata":{},"kind":"run","after":["keep"],"inside":null},"gate":{"name":"gate","description":null,"contact":null,"metadata":{},"kind":"approve","after":["note"],"inside":null},"last":{"name":"last","description":null,"contact":null,"metadata":{},"kind":"run","after":["gate","note"],"inside":null}},"error":null,"warnings":[],"output":null,"variables":{}}');
CREATE TABLE wf_steps (
	run_id TEXT NOT NULL,
	"key" TEXT NOT NULL,
	record TEXT NOT NULL,
	PRIMARY KEY (run_id, "key")
);
INSERT INTO "wf_steps" VALUES('04751609-93bd-4704-b0ed-039458af56f3','tickets','{"key":"tickets","name":"tickets","leg":1,"position":0,"round":null,"status":"succeeded","error":null,"warnings":[],"started":1798192800.1884775,"duration_s":0.015073299407958984,"context":{"inputs":{"greeting":"hi"}},"fingerprint":"e86632165626ea4b8aea5356f7483dc79a050c34bf679d60eab5f0261075a829","artifact":{"id":"f7e3644a2c5c97bf78975944fc04f54e","path":"04751609-93bd-4704-b0ed-039458af56f3/artifacts/tickets.f7e3644a2c5c.json","schema":{"name":"main.tickets","version":"1"},"size":201},"made_during":[1798192800.1884775,1798192800.2035508],"failure":null,"files":{},"snapshots":{},"afresh_after":null,"simulated":false,"question":null,"asked":null,"answer":null}');
INSERT INTO "wf_steps" VALUES('04751609-93bd-4704-b0ed-039458af56f3','label','{"key":"label","name":"label","leg":1,"position":1,"round":null,"status":"succeeded","error":null,"warnings":[],"started":1798192800.2166722,"duration_s":0.19876861572265625,"context":{"steps":{"tickets":{"output":[{"id":"007","text":"The café charged me twice"},{"id":"008","text":"Logins are failing"}]}},"inputs":{"greeting":"hi"}},"fingerprint":"5a17d61d3e7e4466b5f70e94aa2e4e58d59a1bdcc4552c11eec72a4bbc6024b0","artifact":{"id":"5e2f3e4eac31dc779db5088ee1847063","path":"04751609-93bd-4704-b0ed-039458af56f3/artifacts/label.5e2f3e4eac31.json","schema":{"name":"main.label","version":"1"},"size":229},"made_during":[1798192800.2166722,1798192800.4154408],"failure":null,"files":{},"snapshots":{},"afresh_after":null,"simulated":false,"question":null,"asked":null,"answer":null}');
INSERT INTO "wf_steps" VALUES('04751609-93bd-4704-b0ed-039458af56f3','keep','{"key":"keep","name":"keep","leg":1,"position":2,"round":null,"status":"succeeded","error":null,"warnings":[],"started":1798192800.4413106,"duration_s":0.02735424041748047,"context":{"input":[{"id":"007","text":"The café charged me twice","team":"billing"},{"id":"008","text":"Logins are failing","team":"bug"}],"inputs":{"greeting":"hi"}},"fingerprint":"9af11a9a02afd348b95b9a5bab631d289a050c34bf679d60eab5f0261075a829","artifact":{"id":"04f54606e71a41343f253c19d6cabd4a","path":"04751609-93bd-4704-b0ed-039458af56f3/artifacts/keep.04f54606e71a.json","schema":{"name":"main.keep","version":"1"},"size":228},"made_during":[1798192800.4413106,1798192800.468665],"failure":null,"files":{},"snapshots":{},"afresh_after":null,"simulated":false,"question":null,"asked":null,"answer":null}');
INSERT INTO "wf_steps" VALUES('04751609-93bd-4704-b0ed-039458af56f3','note','{"key":"note","name":"note","leg":1,"position":3,"round":null,"status":"succeeded","error":null,"warnings":[],"started":1798192800.4811513,"duration_s":0.04798746109008789,"context":{"input":[{"id":"007","text":"The café charged me twice","team":"billing"},{"id":"008","text":"Logins are failing","team":"bug"}],"inputs":{"greeting":"hi"}},"fingerprint":"52d3062f7c2eb69af6e68a45482360cc9a050c34bf679d60eab5f0261075a829","artifact":{"id":"d3f243894367709e5c433edf468cdc52","path":"04751609-93bd-4704-b0ed-039458af56f3/artifacts/note.d3f243894367.json","schema":{"name":"main.note","version":"1"},"size":113},"made_during":[1798192800.4811513,1798192800.5291388],"failure":null,"files":{"note":".wf/runs/04751609-93bd-4704-b0ed-039458af56f3/files/note/note/note.txt"},"snapshots":{},"afresh_after":null,"simulated":false,"question":null,"asked":null,"answer":null}');
INSERT INTO "wf_steps" VALUES('04751609-93bd-4704-b0ed-039458af56f3','gate','{"key":"gate","name":"gate","leg":1,"position":4,"round":null,"status":"waiting","error":null,"warnings":[],"started":null,"duration_s":0.0,"context":{},"fingerprint":null,"artifact":null,"made_during":null,"failure":null,"files":{},"snapshots":{},"afresh_after":null,"simulated":false,"question":"Send them?","asked":"5e524d627edf0989dfdcb0334604c9fa","answer":null}');
CREATE INDEX ix_wf_runs_started ON wf_runs (started);
CREATE INDEX ix_wf_legs_run_id ON wf_legs (run_id);
CREATE INDEX ix_wf_events_run_id ON wf_events (run_id);
CREATE INDEX wf_attempts_of_step ON wf_attempts (run_id, step);
CREATE INDEX wf_attempts_of_question ON wf_attempts (question) WHERE question IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('wf_attempts',6);
COMMIT;
