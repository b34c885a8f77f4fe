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
	cached_tokens BIGINT DEFAULT '0' NOT NULL, 
	resent INTEGER DEFAULT '0' NOT NULL, 
	turn INTEGER, 
	row_id TEXT, 
	inner_items TEXT, 
	place TEXT, 
	model TEXT, 
	answer TEXT, 
	detail TEXT
);
INSERT INTO "wf_attempts" VALUES(1,'a053066d-b2ad-466e-91dc-0ac80aeb659d','tickets',NULL,1,1.79860182826680374146e+09,7.076263427734375e-04,NULL,0,NULL,NULL,0,0,0,NULL,0,0,NULL,NULL,NULL,NULL,NULL,'{"reply":null,"output":[{"id":"007","text":"The café charged me twice"},{"id":"008","text":"Logins are failing"}]}','{"prompt":null,"context":{},"invocation":null}');
INSERT INTO "wf_attempts" VALUES(2,'a053066d-b2ad-466e-91dc-0ac80aeb659d','label',0,1,1.79860182833911919596e+09,4.46923732757568359375e-01,'660d1227c6cb34b97d8e5169538d8994',0,NULL,NULL,1,10,5,2.0e-05,0,0,NULL,'83bcf2298009f016',NULL,NULL,'test','{"reply":"{\"team\": \"billing\"}","output":{"team":"billing"}}','{"prompt":"Which team? The café charged me twice","context":{"item":{"id":"007","text":"The café charged me twice"},"index":0},"invocation":{"model":"test","id":"call-1","finish_reason":"stop","provider":"main"},"provider":"main"}');
INSERT INTO "wf_attempts" VALUES(3,'a053066d-b2ad-466e-91dc-0ac80aeb659d','label',1,1,1.79860182873667836188e+09,5.1486492156982421875e-02,NULL,0,NULL,'BadReply',1,8,2,1.2e-05,0,0,NULL,'e5da0adefe73af91',NULL,NULL,'test','{"reply":"no idea","output":null,"error":"The reply holds no JSON.","will_retry":1,"check":"shape"}','{"prompt":"Which team? Logins are failing","context":{"item":{"id":"008","text":"Logins are failing"},"index":1},"invocation":{"model":"test","id":"call-2","finish_reason":"stop","provider":"main"},"provider":"main"}');
INSERT INTO "wf_attempts" VALUES(4,'a053066d-b2ad-466e-91dc-0ac80aeb659d','label',1,2,1.79860182878900074963e+09,8.5880756378173828125e-03,'504c4d9ef80a7daee15673e011d4853b',0,NULL,NULL,1,72,4,8.0e-05,0,0,NULL,'e5da0adefe73af91',NULL,NULL,'test','{"reply":"{\"team\": \"bug\"}","output":{"team":"bug"}}','{"prompt":"[user]\nWhich team? Logins are failing\n\n[assistant]\nno idea\n\n[user]\nThat reply cannot be used: The reply holds no JSON.\nAnswer again. Reply with JSON alone, fitting this JSON Schema:\n{\"type\":\"object\",\"properties\":{\"team\":{\"type\":\"string\",\"enum\":[\"billing\",\"bug\"]}},\"required\":[\"team\"],\"additionalProperties\":false}","context":{"item":{"id":"008","text":"Logins are failing"},"index":1},"invocation":{"model":"test","id":"call-3","finish_reason":"stop","provider":"main"},"provider":"main"}');
INSERT INTO "wf_attempts" VALUES(5,'a053066d-b2ad-466e-91dc-0ac80aeb659d','keep',NULL,1,1.79860182901819777492e+09,2.616214752197265625e-02,NULL,0,NULL,NULL,0,0,0,NULL,0,0,NULL,NULL,NULL,NULL,NULL,'{"reply":null,"output":[{"id":"007","text":"The café charged me twice","team":"billing"},{"id":"008","text":"Logins are failing","team":"bug"}]}','{"prompt":null,"context":{},"invocation":null}');
INSERT INTO "wf_attempts" VALUES(6,'a053066d-b2ad-466e-91dc-0ac80aeb659d','note',NULL,1,1.79860182949196887019e+09,7.3524951934814453125e-02,NULL,0,NULL,NULL,0,0,0,NULL,0,0,NULL,NULL,NULL,NULL,NULL,'{"reply":"done\n","output":"done","files":{"note":".wf/runs/a053066d-b2ad-466e-91dc-0ac80aeb659d/files/note/note/note.txt"}}','{"prompt":null,"context":{},"invocation":{"command":["/bin/sh","-c","echo once >> \"$WF_PROJECT/ran.txt\"; echo noted > note.txt; echo done"],"folder":"/project/.wf/runs/a053066d-b2ad-466e-91dc-0ac80aeb659d/workspace","sandbox":false,"exit_status":0,"stdout":"done\n","stderr":"","duration_s":0.063}}');
CREATE TABLE wf_budgets (
	run_id TEXT NOT NULL, 
	scope TEXT NOT NULL, 
	calls BIGINT NOT NULL, 
	tokens BIGINT NOT NULL, 
	usd DOUBLE NOT NULL, 
	PRIMARY KEY (run_id, scope)
);
INSERT INTO "wf_budgets" VALUES('a053066d-b2ad-466e-91dc-0ac80aeb659d','',3,101,1.12000000000000011872e-04);
CREATE TABLE wf_events (
	id INTEGER NOT NULL, 
	run_id TEXT NOT NULL, 
	event TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "wf_events" VALUES(1,'a053066d-b2ad-466e-91dc-0ac80aeb659d','{"event":"pipeline:start","run_id":"a053066d-b2ad-466e-91dc-0ac80aeb659d","pipeline":"main","total_steps":6,"time":"2026-12-30T03:37:08.233+00:00","resumed":false}');
INSERT INTO "wf_events" VALUES(2,'a053066d-b2ad-466e-91dc-0ac80aeb659d','{"event":"pipeline:step:start","run_id":"a053066d-b2ad-466e-91dc-0ac80aeb659d","pipeline":"main","step":"tickets","name":"tickets","index":0,"total_steps":6,"time":"2026-12-30T03:37:08.237+00:00"}');
INSERT INTO "wf_events" VALUES(3,'a053066d-b2ad-466e-91dc-0ac80aeb659d','{"event":"pipeline:step:complete","run_id":"a053066d-b2ad-466e-91dc-0ac80aeb659d","pipeline":"main","step":"tickets","name":"tickets","index":0,"total_steps":6,"time":"2026-12-30T03:37:08.319+00:00","success":true,"duration_s":0.05}');
INSERT INTO "wf_events" VALUES(4,'a053066d-b2ad-466e-91dc-0ac80aeb659d','{"event":"pipeline:step:start","run_id":"a053066d-b2ad-466e-91dc-0ac80aeb659d","pipeline":"main","step":"label","name":"label","index":1,"total_steps":6,"time":"2026-12-30T03:37:08.321+00:00"}');
INSERT INTO "wf_events" VALUES(5,'a053066d-b2ad-466e-91dc-0ac80aeb659d','{"event":"pipeline:step:complete","run_id":"a053066d-b2ad-466e-91dc-0ac80aeb659d","pipeline":"main","step":"label","name":"label","index":1,"total_steps":6,"time":"2026-12-30T03:37:08.966+00:00","success":true,"duration_s":0.516}');
INSERT INTO "wf_events" VALUES(6,'a053066d-b2ad-466e-91dc-0ac80aeb659d','{"event":"pipeline:step:start","run_id":"a053066d-b2ad-466e-91dc-0ac80aeb659d","pipeline":"main","step":"keep","name":"keep","index":2,"total_steps":6,"time":"2026-12-30T03:37:08.975+00:00"}');
INSERT INTO "wf_events" VALUES(7,'a053066d-b2ad-466e-91dc-0ac80aeb659d','{"event":"pipeline:step:complete","run_id":"a053066d-b2ad-466e-91dc-0ac80aeb659d","pipeline":"main","step":"keep","name":"keep","index":2,"total_steps":6,"time":"2026-12-30T03:37:09.111+00:00","success":true,"duration_s":0.099}');
INSERT INTO "wf_events" VALUES(8,'a053066d-b2ad-466e-91dc-0ac80aeb659d','{"event":"pipeline:step:start","run_id":"a053066d-b2ad-466e-91dc-0ac80aeb659d","pipeline":"main","step":"note","name":"note","index":3,"total_steps":6,"time":"2026-12-30T03:37:09.113+00:00"}');
INSERT INTO "wf_events" VALUES(9,'a053066d-b2ad-466e-91dc-0ac80aeb659d','{"event":"pipeline:step:complete","run_id":"a053066d-b2ad-466e-91dc-0ac80aeb659d","pipeline":"main","step":"note","name":"note","index":3,"total_steps":6,"time":"2026-12-30T03:37:09.656+00:00","success":true,"duration_s":0.484}');
INSERT INTO "wf_events" VALUES(10,'a053066d-b2ad-466e-91dc-0ac80aeb659d','{"event":"pipeline:step:wait","run_id":"a053066d-b2ad-466e-91dc-0ac80aeb659d","pipeline":"main","step":"gate","name":"gate","index":4,"total_steps":6,"time":"2026-12-30T03:37:09.659+00:00","question":"Send them?"}');
INSERT INTO "wf_events" VALUES(11,'a053066d-b2ad-466e-91dc-0ac80aeb659d','{"event":"pipeline:complete","run_id":"a053066d-b2ad-466e-91dc-0ac80aeb659d","pipeline":"main","total_steps":6,"time":"2026-12-30T03:37:09.666+00:00","status":"waiting","success":false,"duration_s":1.444,"partition":null,"error":null,"question":"Send them?","failed_items":0}');
CREATE TABLE wf_formats (
	name TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "wf_formats" VALUES('journal',3);
CREATE TABLE wf_ledger (
	day TEXT NOT NULL, 
	pipeline TEXT NOT NULL, 
	model TEXT NOT NULL, 
	calls BIGINT NOT NULL, 
	input_tokens BIGINT NOT NULL, 
	output_tokens BIGINT NOT NULL, 
	unpriced_calls BIGINT NOT NULL, 
	cost_usd DOUBLE NOT NULL, 
	PRIMARY KEY (day, pipeline, model)
);
INSERT INTO "wf_ledger" VALUES('2026-12-30','main','test',3,90,11,0,1.12000000000000011872e-04);
CREATE TABLE wf_legs (
	dagster_run_id TEXT NOT NULL, 
	run_id TEXT NOT NULL, 
	ended DOUBLE, 
	PRIMARY KEY (dagster_run_id)
);
INSERT INTO "wf_legs" VALUES('a053066d-b2ad-466e-91dc-0ac80aeb659d','a053066d-b2ad-466e-91dc-0ac80aeb659d',1.79860182967267107968e+09);
CREATE TABLE wf_outcomes (
	step BIGINT NOT NULL, 
	place BLOB NOT NULL, 
	item INTEGER, 
	inner_items TEXT, 
	leg INTEGER NOT NULL, 
	state SMALLINT NOT NULL, 
	digest BIGINT, 
	source BIGINT, 
	number INTEGER NOT NULL, 
	is_reused SMALLINT NOT NULL, 
	checks BIGINT, 
	is_given SMALLINT NOT NULL, 
	answer TEXT, 
	PRIMARY KEY (step, place)
)
 WITHOUT ROWID

;
INSERT INTO "wf_outcomes" VALUES(1,X'',NULL,NULL,1,1,5094709470328943576,1,1,0,NULL,0,NULL);
INSERT INTO "wf_outcomes" VALUES(2,X'83BCF2298009F01600000000',0,NULL,1,1,7353553728614118585,2,1,0,NULL,0,NULL);
INSERT INTO "wf_outcomes" VALUES(2,X'E5DA0ADEFE73AF9100000000',1,NULL,1,1,5786084966425853358,4,2,0,NULL,0,NULL);
INSERT INTO "wf_outcomes" VALUES(3,X'',NULL,NULL,1,1,4160648190120471756,5,1,0,NULL,0,NULL);
INSERT INTO "wf_outcomes" VALUES(4,X'',NULL,NULL,1,1,-3313610744076962706,6,1,0,NULL,0,NULL);
CREATE TABLE wf_own_changes (
	run_id TEXT NOT NULL, 
	reading TEXT NOT NULL, 
	as_read TEXT NOT NULL, 
	as_left TEXT NOT NULL, 
	PRIMARY KEY (run_id, reading)
);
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
INSERT INTO "wf_runs" VALUES('a053066d-b2ad-466e-91dc-0ac80aeb659d','main','waiting',0,1798601828.21684,1.44405126571655273437e+00,'{"id":"a053066d-b2ad-466e-91dc-0ac80aeb659d","pipeline":"main","started":1798601828.21684,"status":"waiting","preview":false,"leg":1,"dagster_run_id":"a053066d-b2ad-466e-91dc-0ac80aeb659d","leg_started":1798601828.2168922,"duration_s":1.4440512657165527,"timeout_used_s":1.4440512657165527,"options":{"inputs":{"greeting":"hi"},"preview":false,"fresh":false,"limit":null,"continue_on_error":false,"sample":null,"only":[],"overrides":{},"corrections":true},"store":null,"operation":null,"outline":{"tickets":{"name":"tickets","description":null,"contact":null,"metadata":{},"kind":"template","after":[],"inside":null},"label":{"name":"label","description":null,"contact":null,"metadata":{},"kind":"prompt","after":["tickets"],"inside":null},"keep":{"name":"keep","description":null,"contact":null,"metadata":{},"kind":"store","after":["label"],"inside":null},"note":{"name":"note","description":null,"contact":null,"metadata":{},"kind":"run","after":["keep"],"inside":null},"gate":{"name":"gate","description":null,"contact":null,"metadata":{},"kind":"approve","after":["note"],"inside":null},"last":{"name":"last","description":null,"contact":null,"metadata":{},"kind":"run","after":["gate","note"],"inside":null}},"error":null,"warnings":[],"output":null,"variables":{},"replaced":[],"collector":"process","partition":null,"format":3}');
CREATE TABLE wf_step_ids (
	id INTEGER NOT NULL, 
	run_id TEXT NOT NULL, 
	step TEXT NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (run_id, step)
);
INSERT INTO "wf_step_ids" VALUES(1,'a053066d-b2ad-466e-91dc-0ac80aeb659d','tickets');
INSERT INTO "wf_step_ids" VALUES(2,'a053066d-b2ad-466e-91dc-0ac80aeb659d','label');
INSERT INTO "wf_step_ids" VALUES(3,'a053066d-b2ad-466e-91dc-0ac80aeb659d','keep');
INSERT INTO "wf_step_ids" VALUES(4,'a053066d-b2ad-466e-91dc-0ac80aeb659d','note');
CREATE TABLE wf_steps (
	run_id TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	record TEXT NOT NULL, 
	PRIMARY KEY (run_id, "key")
);
INSERT INTO "wf_steps" VALUES('a053066d-b2ad-466e-91dc-0ac80aeb659d','tickets','{"key":"tickets","name":"tickets","leg":1,"position":0,"round":null,"status":"succeeded","error":null,"warnings":[],"started":1798601828.2372196,"duration_s":0.04963350296020508,"context":{"inputs":{"greeting":"hi"}},"fingerprint":"b55da4b2c7d7ce031a69ebaa02d198b72a52785f4c891bf560ef2388b5a6e4c2","artifact":{"id":"6c538d9b3934ca99140cfd9abbcfc2a0","path":"a053066d-b2ad-466e-91dc-0ac80aeb659d/artifacts/tickets.6c538d9b3934.json","schema":{"name":"main.tickets","version":"1"},"size":201},"made_during":[1798601828.2372196,1798601828.286853],"failure":null,"stops_run":false,"files":{},"snapshots":{},"afresh_after":null,"simulated":false,"question":null,"asked":null,"answer":null,"open_until":null,"waits_for":null,"batches":[],"items":null,"item_count":0,"row_key":null,"merge":null,"clears_error":false,"given":{},"inputs":{},"corrections_read":{"tickets":1798601828.2681549},"own_answers":[],"nearest":null,"outcomes_leg":1,"origin":null,"notes":{},"counts":{},"scale":1.0,"item":null}');
INSERT INTO "wf_steps" VALUES('a053066d-b2ad-466e-91dc-0ac80aeb659d','label','{"key":"label","name":"label","leg":1,"position":1,"round":null,"status":"succeeded","error":null,"warnings":[],"started":1798601828.3217745,"duration_s":0.5158615112304688,"context":{"steps":{"tickets":{"output":[{"id":"007","text":"The café charged me twice"},{"id":"008","text":"Logins are failing"}]}},"inputs":{"greeting":"hi"}},"fingerprint":"5a17d61d3e7e4466b5f70e94aa2e4e58b029980a28f96c56e80a70c8fc80f9df","artifact":{"id":"ac1f54ab985e6f04ba4a3a022eeaa414","path":"a053066d-b2ad-466e-91dc-0ac80aeb659d/artifacts/label.ac1f54ab985e.json","schema":{"name":"main.label","version":"1"},"size":229},"made_during":[1798601828.3217745,1798601828.837636],"failure":null,"stops_run":false,"files":{},"snapshots":{},"afresh_after":null,"simulated":false,"question":null,"asked":null,"answer":null,"open_until":null,"waits_for":null,"batches":[],"items":{"id":"12aef337625b27e92252ebeb33bf69ae","path":"a053066d-b2ad-466e-91dc-0ac80aeb659d/artifacts/label-items.12aef337625b.json","schema":{"name":"main.label:items","version":"1"},"size":205},"item_count":2,"row_key":null,"merge":true,"clears_error":false,"given":{"label":{"read":["text"],"inputs":[],"files":null}},"inputs":{"greeting":"b49177e05868b7af"},"corrections_read":{"label":1798601828.7984467},"own_answers":[],"nearest":null,"outcomes_leg":1,"origin":null,"notes":{},"counts":{"succeeded":2},"scale":1.0,"item":null}');
INSERT INTO "wf_steps" VALUES('a053066d-b2ad-466e-91dc-0ac80aeb659d','keep','{"key":"keep","name":"keep","leg":1,"position":2,"round":null,"status":"succeeded","error":null,"warnings":[],"started":1798601828.9756413,"duration_s":0.09859800338745117,"context":{"input":[{"id":"007","text":"The café charged me twice","team":"billing"},{"id":"008","text":"Logins are failing","team":"bug"}],"inputs":{"greeting":"hi"}},"fingerprint":"70740e315cbeca24640cd36d04e3ffd9b029980a28f96c56e80a70c8fc80f9df","artifact":{"id":"8b8fd78d6432f429b841cc9bc2c6fa1d","path":"a053066d-b2ad-466e-91dc-0ac80aeb659d/artifacts/keep.8b8fd78d6432.json","schema":{"name":"main.keep","version":"1"},"size":228},"made_during":[1798601828.9756413,1798601829.0742393],"failure":null,"stops_run":false,"files":{},"snapshots":{},"afresh_after":null,"simulated":false,"question":null,"asked":null,"answer":null,"open_until":null,"waits_for":null,"batches":[],"items":null,"item_count":0,"row_key":null,"merge":null,"clears_error":false,"given":{},"inputs":{},"corrections_read":{"keep":1798601829.044987},"own_answers":[],"nearest":null,"outcomes_leg":1,"origin":null,"notes":{},"counts":{},"scale":1.0,"item":null}');
INSERT INTO "wf_steps" VALUES('a053066d-b2ad-466e-91dc-0ac80aeb659d','note','{"key":"note","name":"note","leg":1,"position":3,"round":null,"status":"succeeded","error":null,"warnings":[],"started":1798601829.113147,"duration_s":0.4841268062591553,"context":{"input":[{"id":"007","text":"The café charged me twice","team":"billing"},{"id":"008","text":"Logins are failing","team":"bug"}],"inputs":{"greeting":"hi"}},"fingerprint":"f9b42d13e658529315f9580d4d2e6c7d58bf5b5478e5d1fb7441daeff9fd1ed6","artifact":{"id":"87ce70f1af896527978b64a2f468f647","path":"a053066d-b2ad-466e-91dc-0ac80aeb659d/artifacts/note.87ce70f1af89.json","schema":{"name":"main.note","version":"1"},"size":113},"made_during":[1798601829.113147,1798601829.5972738],"failure":null,"stops_run":false,"files":{"note":".wf/runs/a053066d-b2ad-466e-91dc-0ac80aeb659d/files/note/note/note.txt"},"snapshots":{},"afresh_after":null,"simulated":false,"question":null,"asked":null,"answer":null,"open_until":null,"waits_for":null,"batches":[],"items":null,"item_count":0,"row_key":null,"merge":null,"clears_error":false,"given":{},"inputs":{},"corrections_read":{"note":1798601829.5659451},"own_answers":[],"nearest":null,"outcomes_leg":1,"origin":null,"notes":{},"counts":{},"scale":1.0,"item":null}');
INSERT INTO "wf_steps" VALUES('a053066d-b2ad-466e-91dc-0ac80aeb659d','gate','{"key":"gate","name":"gate","leg":1,"position":4,"round":null,"status":"waiting","error":null,"warnings":[],"started":null,"duration_s":0.0,"context":{},"fingerprint":null,"artifact":null,"made_during":null,"failure":null,"stops_run":false,"files":{},"snapshots":{},"afresh_after":null,"simulated":false,"question":"Send them?","asked":"5e524d627edf0989dfdcb0334604c9fa","answer":null,"open_until":null,"waits_for":null,"batches":[],"items":null,"item_count":0,"row_key":null,"merge":null,"clears_error":false,"given":{},"inputs":{},"corrections_read":{},"own_answers":[],"nearest":null,"outcomes_leg":0,"origin":null,"notes":{},"counts":{},"scale":1.0,"item":null}');
CREATE TABLE wf_tokens (
	name TEXT NOT NULL, 
	token TEXT NOT NULL, 
	PRIMARY KEY (name)
);
CREATE INDEX ix_wf_runs_started ON wf_runs (started);
CREATE INDEX ix_wf_legs_run_id ON wf_legs (run_id);
CREATE INDEX ix_wf_events_run_id ON wf_events (run_id);
CREATE INDEX wf_attempts_of_question ON wf_attempts (question) WHERE question IS NOT NULL;
CREATE INDEX wf_attempts_of_item ON wf_attempts (run_id, step, item);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('wf_attempts',6);
COMMIT;
